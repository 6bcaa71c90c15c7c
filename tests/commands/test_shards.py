"""`embed --shard`: the parts give what one run gives, and nothing else is taken for a whole set."""

import dataclasses
import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fairjax
from fairjax import Embeddings, InputError
from fairjax.debias import DebiasMap
from fairjax.debias.steps import Recentring
from fairjax.files import file_digest
from fairjax.main import main
from fairjax.models.detection import yunet
from tests.models.test_onnx import foreign
from tests.photographs import photograph, see_squares, write_yunet

SCRIPT = Path(__file__).parents[2] / "launch/slurm_embed.sh"
SQUARE = (30, 20, 60)
EMBED = "embed m.onnx --data=photos --groups=groups.csv --detector=yunet.onnx"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Six people with three photographs each. All of p1's lack a face, two show a bystander, and one is no image."""
    monkeypatch.setattr(yunet.YuNet, "__call__", see_squares)
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)
    write_yunet(tmp_path / "yunet.onnx")
    foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out)")
    for person, image in itertools.product(range(6), range(3)):
        squares = [] if person == 1 else [SQUARE, (130, 10, 20)] if (person, image) in ((0, 1), (4, 0)) else [SQUARE]
        Path(f"photos/p{person}").mkdir(parents=True, exist_ok=True)
        photograph((160, 100), *squares, tint=(50 * person, 9 * image)).save(f"photos/p{person}/{image}.bmp")
    Path("photos/p5/0.bmp").write_text("no image")
    Path("groups.csv").write_text("identity,group\n" + "".join(f"p{i},{'AB'[i // 3]}\n" for i in range(6)))


def run(command):
    return main(command.split())


def embed_parts(count, command=EMBED):
    for index in range(count):
        assert run(f"{command} --shard={index}/{count} --out={index}.npz") == 0
    return [f"{index}.npz" for index in range(count)]


def assert_same(joined, whole):
    np.testing.assert_allclose(joined.values, whole.values, atol=1e-6)
    assert joined.causes.tolist() == whole.causes.tolist()
    assert joined.columns.names == whole.columns.names
    for column in whole.columns:
        np.testing.assert_equal(joined.columns[column.name].values.tolist(), column.values.tolist())
    assert joined.provenance == dataclasses.replace(whole.provenance, key="")


def write_crops(people, images):
    """Writes each person as a pattern of colours, with noise."""
    random = np.random.default_rng(0)
    for person in range(people):
        pattern = random.integers(60, 200, (4, 4, 3))
        Path(f"crops/p{person:02}").mkdir(parents=True)
        for image in range(images):
            pixels = pattern + random.integers(-40, 40, pattern.shape)
            Image.fromarray(pixels.astype(np.uint8)).save(f"crops/p{person:02}/{image}.bmp")


@pytest.mark.parametrize("count", [1, 6])
def test_the_parts_join_into_what_one_run_writes(count):
    """Of six parts, the second has no embedding at all."""
    assert run(f"{EMBED} --out=whole.npz") == 0
    whole = Embeddings.load("whole.npz")
    assert any("2 of 18 images show several faces" in doubt.text for doubt in whole.provenance.doubts)
    assert_same(Embeddings.join(embed_parts(count)[::-1]), whole)


@pytest.mark.slow
@pytest.mark.parametrize("data", ["--data=photos --landmarks=points.csv", "--data=pack"])
def test_images_that_a_table_of_landmarks_or_a_pack_lacks_are_joined_as_failures(data):
    assert run("detect photos --detector=yunet.onnx --out=points.csv") == 0
    assert run("pack photos --landmarks=points.csv --out=pack") == 0
    assert run(f"embed m.onnx {data} --out=whole.npz") == 0
    whole = Embeddings.load("whole.npz")
    assert np.sum(whole.causes != "") == 4
    assert_same(Embeddings.join(embed_parts(3, f"embed m.onnx {data}")), whole)


def test_two_parts_give_the_audit_of_one_run():
    assert run(f"{EMBED} --out=whole.npz") == 0
    embed_parts(2)
    assert run("audit whole.npz --fmr=0.1 --out=whole") == 0
    assert run("audit 1.npz 0.npz --fmr=0.1 --out=parts") == 0
    assert run("audit 0.npz 1.npz --fmr=0.1 --out=parts") == 0  # It is the same request.
    whole, parts = (json.loads(Path(name, "results.json").read_text()) for name in ("whole", "parts"))
    assert whole["metrics"]["fta"] == pytest.approx(4 / 18)
    assert parts == whole


def test_a_part_looks_only_at_its_own_photographs(monkeypatch):
    seen, detect = [], fairjax.models.detection.detector.Detector.__call__
    monkeypatch.setattr(
        "fairjax.models.detection.detector.Detector.__call__", lambda self, image: seen.append(1) or detect(self, image)
    )
    assert run(f"{EMBED} --shard=1/3 --out=1.npz") == 0
    assert len(seen) == 6


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("0.npz", "0.npz is only part 0/3. Missing: 1/3, 2/3"),
        ("2.npz 0.npz", "Only 2 parts are given. Missing: 1/3"),
        ("0.npz 1.npz 2.npz copy.npz", "Part 1/3 is repeated, in 1.npz, copy.npz"),
        ("0.npz theirs.npz", "theirs.npz is no part"),
        ("groups.csv 0.npz", "the parts of `embed --shard`, unlike groups.csv"),
    ],
)
def test_anything_but_each_part_once_is_refused(files, message, capsys):
    embed_parts(3)
    shutil.copy("1.npz", "copy.npz")
    np.savez("theirs.npz", embeddings=np.eye(3))
    for verb in ("audit", "debias fit"):
        assert run(f"{verb} {files} --out=out") == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--mean=0 --std=1", "differ in --mean"),
        ("--crop=0.9", "differ in --crop"),
        ("--flip", "differ in --flip"),
        ("--data=others", "are of different sets of photographs"),
        ("--face=largest", "differ in --detect"),
        ("--groups=", "differ in their labels"),
        ("--max-unreadable=0.5", "differ in --max-unreadable"),
        ("--shard=1/3", "divide the set differently"),
        ("", "are of different models"),
    ],
)
def test_parts_of_different_work_are_refused(flag, message):
    shutil.copytree("photos", "others")
    shutil.copy("photos/p2/0.bmp", "others/p3/0.bmp")
    assert run(f"{EMBED} --shard=0/2 --out=0.npz") == 0
    if not flag:
        foreign(Path.cwd(), "(float[M,3,4,4] data) => (float[M,48] out)")
    assert run(f"{EMBED} --shard=1/2 {flag} --out=1.npz") == 0
    with pytest.raises(InputError, match=re.escape(f"0.npz and 1.npz {message}")):
        Embeddings.join(["0.npz", "1.npz"])


def test_the_limit_on_unreadable_images_holds_for_the_whole_set():
    for name in ("p0/0", "p2/0", "p3/0"):
        Path(f"photos/{name}.bmp").write_text("no image")
    assert run(f"{EMBED} --out=whole.npz") == 2
    with pytest.raises(InputError, match="4 images of these parts cannot be read, and the limit is 3"):
        Embeddings.join(embed_parts(2))


def corners(images):
    if (images[:, 0, 0, 0] > 190).any():
        raise ValueError("too red")
    return images[:, ::37, ::37].reshape(len(images), -1) - 127.5


def test_a_function_gives_the_same_from_python_and_another_is_refused():
    write_crops(12, 3)
    whole = fairjax.embed(corners, "crops")
    parts = [fairjax.embed(corners, "crops", shard=(index, 3)) for index in range(3)]
    assert any("The function failed on" in doubt.text for doubt in whole.provenance.doubts)
    assert_same(Embeddings.join(parts), whole)
    with pytest.raises(InputError, match="only part 1/3"):
        fairjax.evaluate(parts[1])
    with pytest.raises(InputError, match="lacks some images of part 0/3"):
        Embeddings.join([parts[0].split()[0], *parts[1:]])
    other = fairjax.embed(lambda images: corners(images)[:, ::-1], "crops", shard=(2, 3))
    with pytest.raises(InputError, match="Input 1 and Input 3 are of different models"):
        Embeddings.join([*parts[:2], other])


def test_the_doubt_of_a_model_near_chance_is_the_same_and_stands_once():
    write_crops(12, 3)

    def blind(images):
        return np.ones((len(images), 4))

    whole = fairjax.embed(blind, "crops")
    assert any("near chance" in doubt.text for doubt in whole.provenance.doubts)
    assert_same(Embeddings.join(fairjax.embed(blind, "crops", shard=(index, 2)) for index in range(2)), whole)


@pytest.mark.parametrize("shard", [(2, 2), (-1, 2), (0.5, 2), "0/2", (0, 19)])
def test_an_impossible_shard_is_refused(shard):
    with pytest.raises(InputError, match="shard"):
        fairjax.embed(corners, "photos", shard=shard)


@pytest.mark.slow
def test_two_parts_give_the_repair_of_one_run():
    write_crops(60, 4)
    assert run("embed m.onnx --data=crops --out=whole.npz") == 0
    embed_parts(2, "embed m.onnx --data=crops")
    assert run("debias fit whole.npz --fmr=0.05 --out=whole") == 0
    assert run("debias fit 1.npz 0.npz --fmr=0.05 --out=parts") == 0
    whole, parts = (Path(name, "results.json").read_text() for name in ("whole", "parts"))
    assert parts.replace("0.npz, joined", "whole.npz") == whole
    assert set(DebiasMap.load("parts").fitted_sha256.split()) == {file_digest(Path(f"{part}.npz")) for part in "01"}


def test_a_map_is_applied_to_each_part_and_knows_those_that_it_was_fitted_to():
    files, axes = embed_parts(6), np.eye(48, dtype=np.float32)
    recentring = Recentring(axes[0] / 9, axes, axes, axes[0], axes / 9)
    hashes = " ".join(file_digest(Path(file)) for file in files)
    fitted = DebiasMap(recentring.centre, recentring, fitted_sha256=hashes)
    fitted.save(Path.cwd())
    for file in files:
        assert run(f"debias apply . {file} --out=mapped/{file}") == 0
    mapped = Embeddings.join(Path("mapped").glob("*.npz"))
    np.testing.assert_allclose(mapped.values, fitted.apply(Embeddings.join(files).values), atol=1e-6)
    assert sum("fitted to these very people" in doubt.text for doubt in mapped.provenance.doubts) == 1
    with pytest.raises(InputError, match="differ in their `debias apply`"):
        Embeddings.join(["mapped/0.npz", *files[1:]])


def test_the_slurm_script_embeds_the_part_of_its_task_once():
    Path("python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    Path("python").chmod(0o755)
    slurm = {"SLURM_ARRAY_TASK_ID": "1", "SLURM_CPUS_PER_TASK": "2", "PYTHON": "./python"}
    command = [SCRIPT, "3", "m.onnx", "photos", "my parts", "--detector=yunet.onnx"]
    words = subprocess.check_output(command, env=os.environ | slurm, text=True).splitlines()
    assert words[:2] == ["-m", "fairjax.main"]
    assert main(words[2:]) == 0
    assert str(Embeddings.load("my parts/part-1-of-3.npz").provenance.shard) == "part 1/3"
    assert "is kept" in subprocess.check_output(command, env=os.environ | slurm, text=True)
