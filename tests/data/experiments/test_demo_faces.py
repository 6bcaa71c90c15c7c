import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.errors import InputError
from tests import tiny


def data_of(variant, **fields):
    return build_data(tiny.config_of(f"labellessface_demo:{variant},smoke", **{"data__train_people": 40} | fields))


def pixels_by_group(data):
    """Returns each group's test images, as [people, images, pixels, channels]."""
    return data.tests["heldout"].dataset.source.pixels.astype(float).reshape(2, -1, 5, 18 * 18, 3)


@pytest.mark.parametrize(
    ("variant", "people", "images_each"),
    [
        ("balanced", [20, 20], [10, 10]),
        ("rare", [36, 4], [10, 10]),
        ("noisy", [20, 20], [10, 10]),
        ("few_shot", [20, 20], [16, 3]),
    ],
)
def test_each_variant_trains_on_the_groups_that_it_names(variant, people, images_each):
    fields = data_of(variant, data__validation=0.0).splits["train"].fields
    for group in (0, 1):
        counts = np.unique(fields["label"][fields["group"][:, 0] == group], return_counts=True)[1]
        assert counts.tolist() == [images_each[group]] * people[group]


@pytest.mark.parametrize(("variant", "ratio"), [("balanced", 1.0), ("noisy", 1.5)])
def test_only_the_noisy_group_varies_more_between_images(variant, ratio):
    reference, affected = pixels_by_group(data_of(variant, data__test_people_per_group=30))
    assert affected.std(axis=1).mean() / reference.std(axis=1).mean() == pytest.approx(ratio, abs=0.08)


def test_the_groups_differ_in_which_colour_tells_their_members_apart():
    pixels = pixels_by_group(data_of("balanced", data__test_people_per_group=30))
    reference, affected = pixels.mean(axis=2).std(axis=1).mean(axis=1)
    assert reference[0] > 3 * reference[2]
    np.testing.assert_allclose(affected, reference[::-1], rtol=0.15)


def test_settings_that_change_only_the_training_set_share_their_test_images():
    assert len({pixels_by_group(data_of(variant)).tobytes() for variant in ("balanced", "rare", "few_shot")}) == 1


def test_the_default_groups_are_numbered_from_the_easiest():
    groups = data_of("labellessface", data__validation=0.0).splits["train"].fields["group"]
    assert np.bincount(groups[:, 0]).tolist() == [240, 100, 60]


def test_a_group_of_nobody_is_refused():
    with pytest.raises(InputError, match="all 40 training people are in one group"):
        data_of("rare", data__affected_share=0.01)
