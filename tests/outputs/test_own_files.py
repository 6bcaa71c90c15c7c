import base64
import os
import socket
import subprocess

import pytest
from matplotlib.figure import Figure

from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.new_files import new_file


def write_figures(folder, *names):
    with folder.claim("audit"):
        for name in names:
            stem = folder.figure(name)
            for suffix in (".svg", ".pdf"):
                stem.with_suffix(suffix).write_text("new")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.figures.iterdir()}


def test_a_second_output_removes_and_replaces_only_our_unchanged_figures(tmp_path):
    folder = OutputFolder(tmp_path)
    write_figures(folder, "det", "stale", "edited")
    theirs = {"mine.pdf": b"a", "mine.svg": b"b", "heatmap.pdf": b"c", "edited.svg": b"d", "copy.svg": b"new"}
    for name, content in theirs.items():
        (folder.figures / name).write_bytes(content)
    for _ in range(2):
        write_figures(folder, "det", "heatmap", "edited")
        ours = {stem + end: b"new" for stem in ("det", "heatmap-2", "edited-2") for end in (".svg", ".pdf")}
        assert contents(folder) == theirs | ours


def test_the_figures_of_a_command_that_failed_are_still_ours(tmp_path):
    folder = OutputFolder(tmp_path)
    with pytest.raises(KeyboardInterrupt), folder.claim("audit"):
        folder.figure("half").with_suffix(".pdf").write_text("old")
        raise KeyboardInterrupt
    write_figures(folder)
    assert not contents(folder)


def test_without_a_record_our_figures_are_those_in_the_report(tmp_path):
    folder = OutputFolder(tmp_path)
    folder.command.write_text('{"format": 1, "verb": "audit"}')
    folder.figures.mkdir()
    for name, drawing in {"det": "1", "scores": "2", "det_kept": "1", "mine": "3"}.items():
        (folder.figures / f"{name}.svg").write_text(drawing)
        Figure().savefig(folder.figures / f"{name}.pdf", metadata={} if name == "scores" else {"CreationDate": None})
    images = (f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">' for svg in (b"1", b"2"))
    folder.report.write_text("".join(images))
    write_figures(folder, "other")
    write_figures(folder)
    assert set(contents(folder)) == {"scores.pdf", "det_kept.svg", "det_kept.pdf", "mine.svg", "mine.pdf"}


@pytest.mark.parametrize("verb", ["train", "pack", "audit", "embed"])
def test_only_the_partial_files_of_dead_writers_go(tmp_path, verb):
    with subprocess.Popen(["true"]) as dead:
        pass
    here, live = socket.gethostname(), os.getppid()
    gone = [f".a.npz.{dead.pid}", f".v1.2.npz.{dead.pid}@{here}", f".old.npz.{live}@10.0.0.7"]
    kept = [f".a.npz.{live}", f".results.json.{live}@{here}", ".notes"]
    (gone if verb == "pack" else kept).append(f".a.npz.{dead.pid}@other.node")
    (kept if verb == "embed" else gone).append(f".results.json.{live}@other.node")
    for name in gone + kept:
        (tmp_path / f"{name}.partial").touch()
    os.utime(tmp_path / f"{gone[2]}.partial", (0, 0))
    if verb == "embed":
        with new_file(tmp_path / "b.npz") as temporary:
            temporary.touch()
    else:
        with OutputFolder(tmp_path).claim(verb):
            pass
    assert {path.stem for path in tmp_path.glob("*.partial")} == set(kept)
