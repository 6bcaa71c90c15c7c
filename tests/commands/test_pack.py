import json
import pickle

import filelock
import numpy as np
import pytest
from array_record.python.array_record_module import ArrayRecordReader

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import build_data
from fairjax.data.experiments.face_sources import open_people, trainable
from fairjax.data.images import Frame, UnreadableImage, decode
from fairjax.data.pipeline import packing
from fairjax.errors import InputError
from fairjax.main import main
from tests.face_files import write, write_rfw
from tests.tiny import config_of, write_faces


@pytest.fixture
def faces(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "SHARD_IMAGES", 10)
    return write_faces(tmp_path / "faces", size=16)


def pack(path, out, *flags):
    return main(["pack", str(path), f"--out={out}", "--size=16", *flags])


def pixels(people):
    dataset = pickle.loads(pickle.dumps(Dataset(people.source, Frame(16), people.rows)))
    return np.array([dataset.image(row) for row in range(len(dataset))], int)


def test_a_lossless_pack_is_the_same_experiment(tmp_path, faces):
    assert pack(faces, tmp_path / "pack", "--lossless") == 0
    folder, packed = (
        build_data(config_of("labellessface_folder:smoke", data__path=path)) for path in (faces, tmp_path / "pack")
    )
    np.testing.assert_equal(packed.feed(3).arrays, folder.feed(3).arrays)
    np.testing.assert_array_equal(packed.tests["heldout"].identity, folder.tests["heldout"].identity)
    record = ArrayRecordReader(str(tmp_path / "pack/faces-00000.array_record")).read()
    np.testing.assert_array_equal(decode(record), decode(faces / "person_0/0.png"))


def test_photographs_are_aligned_and_keep_their_names_and_races(tmp_path):
    original = open_people("data.path", write_rfw(tmp_path / "rfw"), size=16)
    assert pack(tmp_path / "rfw", tmp_path / "pack") == 0
    packed = open_people("data.path", tmp_path / "pack")
    assert (packed.paths(), list(packed.groups)) == (original.paths(), list(original.groups))
    assert np.abs(pixels(packed) - pixels(original)).mean() < 3
    with pytest.raises(InputError, match="holds finished crops"):
        open_people("data.path", tmp_path / "pack", landmarks=str(tmp_path / "rfw/test/txts"))


def test_an_interrupted_pack_is_refused_and_then_finished(tmp_path, faces, monkeypatch):
    real, calls = packing.ordered_batches, []

    def interrupted(dataset, size):
        calls.append(dataset.rows[0])
        yield from real(dataset, size)
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(packing, "ordered_batches", interrupted)
    assert pack(faces, tmp_path / "pack") == 130
    with pytest.raises(InputError, match="not finished"):
        open_people("data.path", tmp_path / "pack")
    assert pack(faces, tmp_path / "pack") == 0
    assert calls == [0, 10, 20, 20, 30]
    assert pack(faces, tmp_path / "whole") == 0
    resumed, whole = (
        {file.name: file.read_bytes() for file in (tmp_path / name).glob("*[.]?*")} for name in ("pack", "whole")
    )
    assert resumed == whole


def test_unreadable_images_are_named_and_limited(tmp_path, faces, capsys):
    write(faces / "person_3/1.png", "broken")
    assert pack(faces, tmp_path / "pack", "--max-unreadable=0", "--lossless") == 2
    assert "--max-unreadable" in capsys.readouterr().err
    assert pack(faces, tmp_path / "pack", "--lossless") == 0
    printed = capsys.readouterr()
    assert "Cannot read person_3/1.png" in printed.err
    assert "Packed 39 of 40" in printed.out
    packed, readable = (
        trainable(open_people("data.path", tmp_path / "pack")),
        open_people("data.path", faces).take(np.arange(40) != 16),
    )
    assert packed.paths() == readable.paths()
    np.testing.assert_array_equal(pixels(packed), pixels(readable))


def test_nothing_else_is_overwritten(tmp_path, faces, capsys):
    assert pack(faces, tmp_path / "pack") == 0
    with filelock.FileLock(tmp_path / "pack/.lock"):
        assert pack(faces, tmp_path / "pack") == 2
    assert pack(faces, tmp_path / "pack", "--size=32") == pack(faces, tmp_path) == pack(faces, faces / "pack") == 2
    (faces / "person_0/0.png").unlink()
    assert pack(faces, tmp_path / "pack") == 2
    errors = capsys.readouterr().err
    for message in (
        "Another process",
        "differs in its size",
        "but no pack",
        "inside the data",
        "differs in its images",
    ):
        assert message in errors


def test_damage_is_named_and_a_cut_shard_is_repaired(tmp_path, faces):
    assert pack(faces, tmp_path / "pack", "--lossless") == 0
    shard = tmp_path / "pack/faces-00001.array_record"
    content = shard.read_bytes()
    write(shard, content[:1000])
    with pytest.raises(InputError, match=r"faces-00001\.array_record ends at offset 1000"):
        open_people("data.path", tmp_path / "pack")
    assert pack(faces, tmp_path / "pack", "--lossless") == 0
    assert shard.read_bytes() == content
    source = open_people("data.path", tmp_path / "pack").source
    write(shard, content.replace(b"IDAT", b"XXXX", 1))  # Damage that comes after the pack was verified.
    with pytest.raises(UnreadableImage, match=r"record 0 of .*faces-00001"):
        source.read(10)
    np.testing.assert_array_equal(source.read(11), decode(faces / "person_2/1.png"))


@pytest.mark.parametrize("name", ["faces-00001.array_record", "faces-00001.json"])
def test_a_flipped_bit_is_refused_or_harmless_and_is_repaired(tmp_path, faces, name):
    assert pack(faces, tmp_path / "pack") == 0
    path, refused = tmp_path / "pack" / name, 0
    content = path.read_bytes()
    for bit in np.random.default_rng(0).integers(8 * len(content), size=40).tolist():
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        write(path, bytes(damaged))
        try:
            open_people("data.path", tmp_path / "pack")
        except InputError as error:
            assert name in str(error)
            refused += 1
        else:
            assert json.loads(damaged) == json.loads(content)
    assert refused > 35
    assert pack(faces, tmp_path / "pack") == 0
    assert path.read_bytes() == content


def test_a_pack_of_the_first_format_opens_and_is_verified(tmp_path, faces):
    assert pack(faces, tmp_path / "pack", "--lossless") == 0
    expected = open_people("data.path", tmp_path / "pack").source.fingerprint()
    for path in tmp_path.glob("pack/faces-*.json"):
        listing = json.loads(path.read_text())
        kept = ("bytes", "sha256", "paths", "identity", "group", "unreadable")
        write(path, json.dumps({"format": 1} | {key: listing[key] for key in kept}))
    assert open_people("data.path", tmp_path / "pack").source.fingerprint() == expected
    shard = tmp_path / "pack/faces-00002.array_record"
    write(shard, shard.read_bytes().replace(b"IDAT", b"IDAU", 1))
    with pytest.raises(InputError, match=r"faces-00002\.array_record is damaged"):
        open_people("data.path", tmp_path / "pack")


def test_a_manifest_cannot_lose_a_shard(tmp_path, faces):
    assert pack(faces, tmp_path / "pack") == 0
    manifest = tmp_path / "pack/pack.json"
    write(manifest, json.dumps(json.loads(manifest.read_text()) | {"shards": 3}))
    with pytest.raises(InputError, match="more than its 3 shards"):
        open_people("data.path", tmp_path / "pack")


def test_an_out_below_a_file_is_bad_input(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["pack", str(write_faces(tmp_path / "faces")), f"--out={tmp_path / 'file' / 'pack'}"]) == 2
    assert "is a file" in capsys.readouterr().err
