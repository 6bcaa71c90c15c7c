import json
import shutil

import pytest

from fairjax.errors import InputError
from fairjax.files import without_folders
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.new_files import check_new_file, new_file


def finish(folder, verb, description=(), **options):
    with folder.claim(verb, dict(description), **options) as stored:
        folder.results.write_text("{}")
    return stored


@pytest.mark.parametrize("verb", ["train", "pack", "audit"])
def test_checking_creates_nothing_and_a_claim_locks(tmp_path, verb):
    folder = OutputFolder(tmp_path / "a" / "b")
    folder.check(verb)
    assert not any(tmp_path.iterdir()) and folder.description(verb) is None
    with folder.claim(verb), pytest.raises(InputError, match="Another process is using"):
        OutputFolder(folder.path).check(verb)
    folder.check(verb)


@pytest.mark.parametrize("first", ["train", "audit", "compare"])
@pytest.mark.parametrize("second", ["train", "pack", "audit", "debias fit"])
def test_no_verb_writes_over_another(tmp_path, first, second):
    finish(OutputFolder(tmp_path), first)
    if first != second:
        with pytest.raises(InputError, match="Choose"):
            finish(OutputFolder(tmp_path), second, overwrite=True)
    assert (tmp_path / "results.json").exists()


def test_finished_output_of_another_request_needs_overwrite(tmp_path):
    folder = OutputFolder(tmp_path)
    with folder.claim("audit", {"fmr": 0.5}):
        pass
    finish(folder, "audit", {"fmr": 0.1, "by": ("a",)})
    finish(folder, "audit", {"fmr": 0.1, "by": ("a",)})
    with pytest.raises(InputError, match=r"differs in: fmr\).*--overwrite"):
        folder.check("audit", {"fmr": 0.2, "by": ("a",)})
    with folder.claim("audit", {"fmr": 0.2}, overwrite=True):
        assert not folder.is_finished
    assert json.loads(folder.command.read_text()) == {"format": 1, "verb": "audit", "fmr": 0.2}


def test_a_run_keeps_its_first_description_and_refuses_other_data(tmp_path):
    folder = OutputFolder(tmp_path)
    assert finish(folder, "train", {"config": {"a": 1}, "fingerprints": {"training": "x", "lfw": "y"}}) is None
    stored = finish(folder, "train", {"config": {"a": 2}, "fingerprints": {"training": "x", "lfw": "y"}})
    assert stored == folder.description() and stored["config"] == {"a": 1} and "python" in stored["versions"]
    with pytest.raises(InputError, match=r"data has changed.*\(lfw\)"):
        finish(folder, "train", {"fingerprints": {"training": "x"}}, overwrite=True)


def test_only_runs_and_packs_need_a_folder_to_themselves(tmp_path):
    folder = OutputFolder(tmp_path)
    (tmp_path / "slurm-1.out").touch()
    folder.check("train")
    (tmp_path / "map.npz").touch()
    folder.check("audit")
    for verb in ("train", "pack", "debias fit"):
        with pytest.raises(InputError, match=r"holds map\.npz"):
            folder.check(verb)


def test_a_new_file_replaces_nothing(tmp_path):
    path = tmp_path / "a.npz"
    with pytest.raises(InputError, match="exists already"), new_file(path) as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["theirs"]
    with pytest.raises(InputError, match="is a file"):
        check_new_file(path / "b.npz", ".npz")


def test_a_run_refuses_changed_code_unless_it_never_recorded_any(tmp_path):
    for name, recorded in (("old", {}), ("new", {"code:method": "a"})):
        finish(OutputFolder(tmp_path / name), "train", {"fingerprints": {"training": "x", **recorded}})
    edited = {"fingerprints": {"training": "x", "code:method": "b"}}
    OutputFolder(tmp_path / "old").check("train", edited)
    with pytest.raises(InputError, match="code has changed"):
        OutputFolder(tmp_path / "new").check("train", edited)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("verb", ["train", "pack", "audit"])
def test_a_description_that_an_editor_saved_reads_the_same(tmp_path, encoding, verb):
    folder, description = OutputFolder(tmp_path), {"name": "Zoë", "fmr": 1.0}
    finish(folder, verb, description)
    (path,) = set(tmp_path.glob("[!.]*.json")) - {folder.results}
    path.write_text(path.read_text("utf-8").replace("1.0\n", "1\n"), encoding, newline="\r\n")
    assert finish(folder, verb, description).items() >= description.items()


@pytest.mark.parametrize("was_ours", [True, False])
def test_a_list_that_the_user_wrote_or_edited_is_never_removed(tmp_path, was_ours):
    folder = OutputFolder(tmp_path)
    with folder.claim("audit"):
        folder.write_list(folder.discovered, ["ours"], [])
        if was_ours:
            folder.write_list(folder.suspects, ["ours"], [])
    folder.suspects.write_text("reviewed")
    with pytest.raises(InputError, match=r"holds suspects\.csv, which"):
        finish(folder, "audit", overwrite=True)
    folder.suspects.rename(tmp_path / "reviewed.csv")
    finish(folder, "audit")
    assert not folder.discovered.exists()


def test_a_kill_just_after_a_list_is_written_leaves_the_folder_usable(tmp_path):
    folder = OutputFolder(tmp_path / "out")
    with folder.claim("audit"):
        folder.write_list(folder.discovered, ["identity"], [["Zoë"]])
        killed = OutputFolder(shutil.copytree(folder.path, tmp_path / "killed"))
    assert killed.discovered.stat().st_mode & 0o777 == 0o600
    finish(killed, "audit")
    assert not killed.discovered.exists()


def test_shared_text_keeps_only_the_last_name_of_a_path(tmp_path):
    (tmp_path / "Ann Lee/data").mkdir(parents=True)
    text = f"--a='{tmp_path}/Ann Lee/data/x.csv' has 3/4 of /gone/bo/y.csv, fmr/a and '/' (/z/m.onnx) in https://a.b/c"
    assert without_folders(text) == "--a='x.csv' has 3/4 of y.csv, fmr/a and '/' (m.onnx) in https://a.b/c"
