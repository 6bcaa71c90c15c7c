import numpy as np
import pytest
import tensorflow_datasets as tfds

from fairjax.data.experiment import build_data
from fairjax.errors import InputError
from tests import tiny
from tests.prepared_tfds import flat_image, prepare

pytestmark = pytest.mark.slow

ATTRIBUTES = ["5_o_Clock_Shadow", "Attractive", "Big_Nose", "Male"]
FILES = [f"{n + 1:06}.jpg" for n in range(48)]
VALUES = np.arange(48)[:, None] >> np.arange(4) & 1
PARTITION = np.repeat([0, 1, 2], [24, 8, 16])


def write_images(folder):
    folder.mkdir(parents=True)
    for n, name in enumerate(FILES):
        (folder / name).write_bytes(flat_image(5 * n, (22, 18, 3), "JPEG").read())


def original(root):
    write_images(root / "Img/img_align_celeba")
    rows = [name + "".join(f" {2 * value - 1:2}" for value in row) for name, row in zip(FILES, VALUES, strict=True)]
    for folder in ("Anno", "Eval"):
        (root / folder).mkdir()
    lines = ["48", " ".join(ATTRIBUTES) + " ", *rows[::-1]]  # Rows are matched by name, never by position.
    (root / "Anno/list_attr_celeba.txt").write_text("\r\n".join(lines) + "\r\n")
    (root / "Eval/list_eval_partition.txt").write_text("".join(map("{} {}\n".format, FILES, PARTITION)))
    return root


def kaggle(root):
    write_images(root / "img_align_celeba/img_align_celeba")
    rows = [",".join([name, *map(str, 2 * row - 1)]) for name, row in zip(FILES, VALUES, strict=True)]
    (root / "list_attr_celeba.csv").write_text("\n".join([",".join(["image_id", *ATTRIBUTES]), *rows]))
    partitions = ["image_id,partition", *map("{},{}".format, FILES, PARTITION)]
    (root / "list_eval_partition.csv").write_text("\r\n".join(partitions))
    return root


def tensorflow_datasets(root):
    features = {
        "image": tfds.features.Image(shape=(22, 18, 3), encoding_format="jpeg"),
        "attributes": dict.fromkeys(ATTRIBUTES, np.bool_),
        "identity": {"Identity_No": np.int64},
    }
    splits = {"train": [], "validation": [], "test": []}
    for n, row in enumerate(VALUES > 0):
        example = {"attributes": dict(zip(ATTRIBUTES, row, strict=True)), "identity": {"Identity_No": n}}
        list(splits.values())[PARTITION[n]].append({"image": flat_image(5 * n, (22, 18, 3), "JPEG"), **example})
    return prepare(root, "celeb_a", features, splits)


@pytest.mark.parametrize("layout", [original, kaggle, tensorflow_datasets])
def test_each_layout_is_read_right_and_trains(layout, tmp_path):
    path = layout(tmp_path / "data")
    task = build_data(tiny.config_of("uowreg_celeba:smoke,big_nose", data__path=path)).tests["probe"]
    for dataset, partition in ((task.reference, 0), (task.test, 2)):
        numbers = [round(dataset.image(index).mean() / 5) for index in range(len(dataset))]
        assert sorted(numbers) == np.flatnonzero(partition == PARTITION).tolist()
        np.testing.assert_array_equal(np.c_[dataset.fields["label"], dataset.fields["group"]], VALUES[numbers, 2:])
    results = tiny.train("uowreg_celeba:smoke", tmp_path / "run", data__path=path, evaluation__map_points=0)
    assert all(0 <= results["metrics"][f"probe/{name}"] <= 1 for name in ("accuracy", "equalized_odds"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:-1], "47 rows, but its first line says 48"),
        (lambda lines: [*lines[:-1], lines[-1][:-3]], "line 50: 4 values"),
        (lambda lines: lines[1:-1], "no row for 1 of the 48 images, such as 000001.jpg"),
    ],
)
def test_a_damaged_attribute_list_is_refused(tmp_path, change, message):
    file = original(tmp_path) / "Anno/list_attr_celeba.txt"
    file.write_text("\n".join(change(file.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        build_data(tiny.config_of("uowreg_celeba:smoke", data__path=tmp_path))
