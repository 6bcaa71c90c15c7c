"""What is made to be shared names no person and no absolute path, and what does is its owner's alone."""

import base64
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fairjax
from fairjax.main import main
from tests import tiny
from tests.models.test_onnx import foreign

pytestmark = pytest.mark.slow

PERSON, HOME = "Zebedee", "home of Quixote"
PRIVATE = {"embeddings.npz", "suspects.csv", "discovered.csv", "people.json"}
# These record the request, so that a command can resume or tell that it is repeated.
RECORDS = {"config.json", "command.json"}


def run(*words, status=0):
    assert main([str(word) for word in words]) == status


def text_of(path):
    content = path.read_bytes()
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            content = archive.comment + b"".join(archive.read(name) for name in archive.namelist())
    content += b"".join(map(base64.b64decode, re.findall(rb"image/svg\+xml;base64,([\w+/=]+)", content)))
    return content.replace(b"\0", b"").decode("latin-1").casefold()  # NumPy's strings are UTF-32.


def leaks(folder):
    found = []
    for path in [*folder.glob("[!.]*.*"), *folder.glob("figures/*.svg")]:
        if path.name in PRIVATE:
            found += [f"{path.name} is readable by others"] if path.stat().st_mode & 0o077 else []
        elif path.name not in RECORDS:
            text = text_of(path)
            found += [f"{path.name}: {near}" for near in re.findall(r".{0,80}(?:zebedee|quixote).{0,40}", text)]
    return found


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photographs, a table and embeddings with the faults that make a reader name someone."""
    home = tmp_path_factory.mktemp("leaks") / HOME
    photos = tiny.write_faces(home / "photos", people=64, images=5)
    for person in range(64):
        folder = (photos / f"person_{person}").rename(photos / f"{PERSON}_{person}")
        for image in list(folder.iterdir()):
            image.rename(folder / f"{PERSON}_{person}_{image.name}")
    for person in (0, 1, 2, 10):
        (photos / f"{PERSON}_{person}/{PERSON}_broken.jpg").write_bytes(b"not an image")
    (photos / f"{PERSON}_3/{PERSON}.heic").write_bytes(b"not read")
    Image.open(photos / f"{PERSON}_4/{PERSON}_4_0.png").save(photos / f"{PERSON}_5/{PERSON}_copy.png")
    rows = [f"{PERSON}_{person},{'ab'[person % 2]}\n" for person in (*range(63), 99)]
    (home / "groups.csv").write_text("identity,group\n" + "".join(rows))
    (home / "people.txt").write_text("".join(f"{PERSON}_{person}\n" for person in range(1, 400)))
    foreign(home, "(float[N,3,4,4] data) => (float[N,48] out)")

    random, people = np.random.default_rng(0), np.append(np.zeros(150, int), np.arange(900) // 3)
    embeddings = random.normal(size=(300, 16))[people] + 0.4 * random.normal(size=(len(people), 16))
    embeddings[200], embeddings[300] = embeddings[400], np.nan
    identity = np.array([f"{PERSON}_{person}" for person in people])
    identity[500] = identity[500].upper()
    paths = [str(home / name / f"{row}.jpg") for row, name in enumerate(identity)]
    groups = np.array(["a", "b"])[people % 2]
    groups[600] = "b" if groups[600] == "a" else "a"
    np.savez(home / "faces.npz", embeddings=embeddings, identity=identity, group=groups, path=paths)
    rows = zip(identity, paths, groups, embeddings[:, 0], embeddings[:, 1], strict=True)
    lines = ["identity,path,group,u,v", *(",".join(map(str, row)) for row in rows)]
    (home / "features.csv").write_text("\n".join(lines))
    return home


@pytest.fixture(scope="module")
def out(home):
    model, data = home / "m.onnx", [f"--data={home / 'photos'}", f"--groups={home / 'groups.csv'}"]
    out = home / "out"
    people = f"--people={home / 'people.txt'}"
    run("audit", home / "faces.npz", people, "--at-most=eer=0.9", f"--out={out / 'audit'}", status=4)
    run("audit", home / "faces.npz", "--identification", f"--out={out / 'search'}")
    run("probe", home / "features.csv", "--bias=group", f"--out={out / 'table'}")
    run("eval", model, *data, "--max-unreadable=0.5", f"--out={out / 'eval'}")
    run("probe", model, *data, "--max-unreadable=0.5", "--bias=group", f"--out={out / 'probe'}")
    run("embed", model, *data, "--max-unreadable=0.5", f"--out={out / 'embed/embeddings.npz'}")
    run("audit", out / "embed/embeddings.npz", f"--out={out / 'again/audit'}")
    run("debias", "fit", out / "embed/embeddings.npz", "--fmr=0.1", "--holdout=0.5", f"--out={out / 'debias'}")
    run("debias", "apply", out / "debias", out / "embed/embeddings.npz", f"--out={out / 'apply/embeddings.npz'}")
    fields = {"data__path": home / "photos", "data__groups": home / "groups.csv", "data__heldout": 0.5}
    tiny.train("labellessface_folder:smoke", out / "run", **fields)
    run("compare", out, f"--out={home / 'compare'}")
    return out


@pytest.mark.parametrize(
    "name",
    ["audit", "search", "table", "eval", "probe", "embed", "again/audit", "debias", "apply", "run", "../compare"],
)
def test_nothing_leaks(out, name):
    assert any((out / name).iterdir())
    assert leaks(out / name) == []


def test_exports_name_no_folder_of_the_data_or_of_the_code(home, out):
    exports = home / "exports"
    run("export", out / "run", f"--out={exports / 'run.onnx'}")
    run("debias", "export", out / "debias", f"--model={home / 'm.onnx'}", f"--out={exports / 'repaired.onnx'}")
    assert leaks(exports) == []
    for name in ("run.onnx", "repaired.onnx"):
        for folder in (Path(fairjax.__file__).parent, sys.prefix):
            assert f"{folder}/".casefold() not in text_of(exports / name)


def test_only_the_page_names_people_when_asked(home):
    run("audit", home / "faces.npz", "--show-people", f"--out={home / 'named'}")
    assert {leak.partition(":")[0] for leak in leaks(home / "named")} == {"report.html"}
    assert "quixote" not in text_of(home / "named/report.html")
