import io

import numpy as np
import pytest
from PIL import Image

from fairjax.data import dataset as dataset_module
from fairjax.data.dataset import Dataset
from fairjax.data.experiments.face_sources import open_people
from fairjax.data.images import Frame, UnreadableImage, decode
from fairjax.data.jpeg import decode_plain
from fairjax.jobs.pack import pack
from fairjax.outputs.folder import OutputFolder
from tests.face_files import MAGIC, record, write, write_records

SIZE = 24
PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((SIZE, SIZE))
TURNED = Image.Exif()
TURNED[0x0112] = 6
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'


def saved(image=PICTURE, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def with_late_exif():
    exif, (header, scan, rest) = TURNED.tobytes(), saved().partition(b"\xff\xda")
    return header + b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + scan + rest


PLAIN = {
    **{sampling: saved(subsampling=sampling, quality=95) for sampling in ("4:2:0", "4:2:2", "4:4:4")},
    "grey": saved(PICTURE.convert("L")),
    "optimised": saved(optimize=True),
    "restarts": saved(restart_marker_blocks=1),
    "comment": saved(comment=b"Lavc"),
    "splits its record": saved(comment=(MAGIC + b"x") * 4),
}
OTHERS = {
    "turned": saved(exif=TURNED),
    "turned late": with_late_exif(),
    "turned by xmp": saved(xmp=XMP),
    "cmyk": saved(PICTURE.convert("CMYK")),
    "progressive": saved(progressive=True),
    "as many pixels in another shape": saved(PICTURE.resize((SIZE // 2, SIZE * 2))),
    "smaller": saved(PICTURE.resize((8, 8))),
    "a long file": saved(PICTURE.resize((8, 8))) + bytes(2**18),
    "png": saved(format="PNG"),
    "cut short": saved()[:-40],
    "too many pixels": saved().replace(b"\x08\x00\x18\x00\x18", b"\x08\x23\x28\x23\x28"),
    "empty": b"",
}


@pytest.mark.parametrize("name", PLAIN | OTHERS)
def test_only_plain_files_take_the_quick_way_and_they_give_pillows_pixels(name):
    pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
    assert decode_plain((PLAIN | OTHERS)[name], pixels) == (name in PLAIN)
    if name in PLAIN:
        np.testing.assert_array_equal(pixels, Frame(SIZE)(decode(PLAIN[name])))


def test_no_damage_is_read_otherwise_than_by_pillow():
    random, pixels, quick = np.random.default_rng(0), np.zeros((SIZE, SIZE, 3), np.uint8), 0
    for _ in range(3000):
        content = bytearray(PLAIN[random.choice(list(PLAIN))])
        place = random.integers(len(content))
        content[place : place + random.choice([0, 1, 1, 1, 9])] = random.choice([random.bytes(1), b"\xff"])
        if decode_plain(bytes(content), pixels):
            quick += 1
            np.testing.assert_array_equal(pixels, Frame(SIZE)(decode(bytes(content))))
    assert 300 < quick < 2700


@pytest.mark.parametrize("frame", [Frame(SIZE), Frame(SIZE, channels=1), Frame(SIZE, crop=0.9), Frame(16)], ids=repr)
@pytest.mark.parametrize("storage", ["records", "reversed records", "folders", "pack"])
def test_a_batch_reads_like_its_images_one_by_one(tmp_path, tmp_path_factory, monkeypatch, storage, frame):
    files = list((PLAIN | OTHERS).values())
    if storage.endswith("records"):
        keys = range(len(files))[:: 1 if storage == "records" else -1]
        write_records(tmp_path, {key: record(key % 2, key, files[key]) for key in keys})
    else:
        for number, content in enumerate(files):
            write(tmp_path / f"{number % 2}/{number}.jpg", content)
    people = open_people("data.path", tmp_path)
    if storage == "pack":
        folder = OutputFolder(tmp_path_factory.mktemp("pack"))
        pack(tmp_path, folder, Frame(SIZE), landmarks="", lossless=False, max_unreadable=0.5)
        people = open_people("data.path", folder.path)
    dataset = Dataset(people.source, frame, people.rows[::-1])
    slow = []
    monkeypatch.setattr(dataset_module, "decode", lambda content: slow.append(content) or decode(content))

    images, expected = np.zeros((len(dataset), *frame.shape), np.uint8), {}
    causes = dataset.read_into(list(images), np.arange(len(dataset)))
    for index, image in enumerate(images):
        try:
            np.testing.assert_array_equal(image, dataset.image(index))
        except UnreadableImage as error:
            expected[index] = str(error)
    assert causes == expected
    assert len(causes) == 3  # A pack keeps the places of the images that it lost.
    if frame == Frame(SIZE):
        assert not set(slow) & set(PLAIN.values()) and bool(slow) == (storage != "pack")


def test_a_file_that_is_cut_after_it_was_opened_loses_only_its_last_image(tmp_path):
    offsets = write_records(tmp_path, {key: record(key, key, saved()) for key in range(3)})
    people = open_people("data.path", tmp_path)
    write(tmp_path / "train.rec", (tmp_path / "train.rec").read_bytes()[: offsets[2] + 50])
    images = np.zeros((3, SIZE, SIZE, 3), np.uint8)
    causes = Dataset(people.source, Frame(SIZE), people.rows).read_into(list(images), np.array([0, 2, 1]))
    assert list(causes) == [1] and "the file ends" in causes[1]
    assert (images[[0, 2]] == np.asarray(decode(saved()))).all()
