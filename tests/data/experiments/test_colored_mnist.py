import gzip
import struct

import jax
import numpy as np
import pytest
import tensorflow_datasets as tfds

from fairjax.data.experiment import build_data
from fairjax.data.formats.digits import load_digits
from fairjax.errors import InputError
from tests import tiny
from tests.prepared_tfds import flat_image, prepare

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 28, 28), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 10


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, pattern="train-{}-idx{}-ubyte", pack=bytes):
    for kind, array in {"images": IMAGES, "labels": LABELS}.items():
        (path := folder / pattern.format(kind, array.ndim)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(idx(array)))


@pytest.mark.parametrize(
    ("pattern", "pack"),
    [
        ("train-{}-idx{}-ubyte.gz", gzip.compress),
        ("train-{}-idx{}-ubyte.gz", bytes),
        ("train-{}.idx{}-ubyte", bytes),
        ("MNIST/raw/train-{}-idx{}-ubyte", bytes),
    ],
)
def test_idx_files_as_they_are_found(tmp_path, pattern, pack):
    write_idx(tmp_path, pattern, pack)
    images, labels = load_digits(str(tmp_path))
    assert np.array_equal(images, IMAGES) and np.array_equal(labels, LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(IMAGES)[:-1], "header promises"),
        (gzip.compress(idx(IMAGES))[:-30], "Fetch it again"),
        (b"<html>Not found</html>", "not an IDX file"),
        (idx(IMAGES[:20]), "20 images .* and 30 labels"),
    ],
    ids=["short", "short gzip", "page", "unequal"],
)
def test_damaged_idx_files_are_refused(tmp_path, content, message):
    write_idx(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_digits(str(tmp_path))


def test_no_path_means_tensorflow_datasets(tmp_path, monkeypatch):
    features = {"image": tfds.features.Image(shape=(28, 28, 1)), "label": tfds.features.ClassLabel(num_classes=10)}
    examples = [{"image": flat_image(n, (28, 28, 1)), "label": n % 10} for n in range(15)]
    prepare(tmp_path, "mnist", features, {"train": examples[:12], "test": examples[12:]})
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    images, labels = load_digits("")
    assert sorted(images[:, 0, 0]) == list(range(12)) and np.array_equal(images[:, 0, 0] % 10, labels)


def test_the_colour_agrees_with_the_digit_in_training_and_misleads_in_the_test(shared_data):
    task = build_data(tiny.config_of("uowreg_cmnist", data__path=shared_data / "mnist")).tests["knn"]
    for dataset, size, share in ((task.reference, 40_000, 0.675), (task.test, 20_000, 0.3)):
        assert len(dataset) == size
        assert np.mean(dataset.fields["group"][:, 0] == (dataset.fields["label"] >= 5)) == pytest.approx(
            share, abs=0.01
        )


def test_validation_touches_neither_training_nor_test_images():
    test, validation = (
        build_data(tiny.config_of("uowreg_cmnist:demo", evaluation__split=split)) for split in ("test", "validation")
    )
    held = set(validation.tests["knn"].test.rows)
    assert held and not held & {*validation.feed.dataset.rows, *test.tests["knn"].test.rows}


def test_evaluation_has_the_training_scale_and_the_authors_smaller_one():
    still = {f"data__augment__{name}": 0 for name in ("degrees", "shift", "shear_degrees", "light")}
    data = build_data(tiny.config_of("uowreg_cmnist:smoke", data__image_size=32, **still))
    view = jax.jit(data.augment)(jax.random.key(0), data.feed.dataset.image(0) / 255)
    zoomed, unzoomed = (data.tests[name].reference.image(0) / 255 for name in ("knn", "knn_unzoomed"))
    np.testing.assert_allclose(zoomed, view, atol=0.01)
    assert zoomed.sum() / unzoomed.sum() == pytest.approx(1.4**2, rel=0.02)
    assert zoomed.any(axis=(0, 1)).tolist() == [c == data.feed.dataset.fields["group"][0, 0] for c in range(3)]


def test_the_views_zoom_spans_the_range_that_is_asked_for():
    still = {f"data__augment__{name}": 0 for name in ("degrees", "shift", "shear_degrees", "light")}
    data = build_data(tiny.config_of("uowreg_cmnist:smoke", data__image_size=32, data__augment__min_zoom=0.9, **still))
    keys, image = jax.random.split(jax.random.key(0), 200), data.feed.dataset.image(0) / 255
    ink = jax.jit(jax.vmap(data.augment, (0, None)))(keys, image).sum(axis=(1, 2, 3))
    zooms = np.sqrt(ink / (data.tests["knn_unzoomed"].reference.image(0) / 255).sum())
    np.testing.assert_allclose(np.quantile(zooms, [0, 0.5, 1]), [0.9, 1.15, 1.4], atol=0.04)


def test_as_printed_colours_the_background():
    dataset = build_data(tiny.config_of("uowreg_cmnist:smoke,as_printed")).feed.dataset
    assert dataset.image(0)[0, 0].tolist() == [255 * (c == dataset.fields["group"][0, 0]) for c in range(3)]


def test_the_views_settings_are_bounded():
    with pytest.raises(InputError, match=r"data\.augment\.degrees is 200"):
        build_data(tiny.config_of("uowreg_cmnist:smoke", data__augment__degrees=200))


def test_the_colour_can_be_hidden():
    image = build_data(tiny.config_of("uowreg_cmnist:smoke", data__coloured="nothing")).feed.dataset.image(0)
    assert image.any() and not np.ptp(image, axis=-1).any()


def test_without_noise_the_colour_follows_the_digit():
    task = build_data(tiny.config_of("uowreg_cmnist:smoke", data__label_noise=0, data__colour_noise="0,0,1")).tests[
        "knn"
    ]
    for dataset, agrees in ((task.reference, True), (task.test, False)):
        assert np.all((dataset.fields["group"][:, 0] == (dataset.fields["label"] >= 5)) == agrees)


@pytest.mark.parametrize(("field", "value"), [("label_noise", 2), ("colour_noise", "0,1"), ("colour_noise", "0,0,-1")])
def test_bad_noise_is_refused(field, value):
    with pytest.raises(InputError, match=field):
        build_data(tiny.config_of("uowreg_cmnist:smoke", **{f"data__{field}": value}))


def test_the_probes_for_the_colour_are_fitted_on_test_digits_coloured_as_in_training_or_by_a_coin():
    tests = build_data(tiny.config_of("uowreg_cmnist:demo")).tests
    assert tests["knn_unzoomed"].unseen is None
    for name, share in {"probe_unzoomed": 0.675, "probe_recoloured": 0.5, "knn_recoloured": 0.5}.items():
        unseen = tests[name].unseen
        colours = unseen.fields["group"][:, 0]
        np.testing.assert_array_equal(unseen.rows, tests[name].test.rows)
        assert np.mean(colours == (unseen.fields["label"] >= 5)) == pytest.approx(share, abs=0.05)
        assert [unseen.image(row).sum(axis=(0, 1)).argmax() for row in range(20)] == colours[:20].tolist()
