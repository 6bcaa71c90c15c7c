"""From photographs to a report: `detect`, `--detect`, failures to acquire, second looks and resuming."""

import csv
import dataclasses
import itertools
import json
import logging
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from fairjax import progress
from fairjax.doubts import Doubt
from fairjax.labels.provenance import Provenance
from fairjax.main import main
from fairjax.models import embedder
from fairjax.models.detection import yunet
from fairjax.models.onnx.model import OnnxModel
from fairjax.outputs import journal
from tests.face_files import encoded, face, record, write_records
from tests.models.test_onnx import foreign
from tests.photographs import photograph, points_of, see_squares, write_yunet

SQUARE = (30, 20, 60)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Six people with three photographs each. Of group B's, one has no face, one two, and one is no image."""
    monkeypatch.setattr(yunet.YuNet, "__call__", see_squares)
    monkeypatch.setattr(
        "fairjax.jobs.writing.write_page", lambda folder, *content, **_: folder.report.write_text(repr(content))
    )
    monkeypatch.chdir(tmp_path)
    write_yunet(tmp_path / "yunet.onnx")
    foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out)")
    for person, image in itertools.product(range(6), range(3)):
        (tmp_path / f"photos/p{person}").mkdir(parents=True, exist_ok=True)
        photograph((160, 100), SQUARE, tint=(50 * person, 9 * image)).save(f"photos/p{person}/{image}.bmp")
    photograph((160, 100)).save("photos/p1/0.bmp")
    photograph((160, 100), SQUARE, (130, 10, 20)).save("photos/p3/0.bmp")
    (tmp_path / "photos/p5/0.bmp").write_text("no image")
    (tmp_path / "groups.csv").write_text("identity,group\n" + "".join(f"p{i},{'AB'[i % 2]}\n" for i in range(6)))
    return tmp_path


@pytest.fixture
def computed(monkeypatch):
    """The sizes of the batches that the model is given."""
    sizes, call = [], OnnxModel.__call__
    monkeypatch.setattr(OnnxModel, "__call__", lambda self, images: sizes.append(len(images)) or call(self, images))
    return sizes


DETECT = "--detect --detector=yunet.onnx"
EMBED = "embed m.onnx --data=photos --groups=groups.csv"
EVAL = f"eval m.onnx --data=photos --groups=groups.csv {DETECT} --out=out"


def run(command):
    return main(command.split())


def metrics(root, folder="out"):
    return json.loads((root / folder / "results.json").read_text())["metrics"]


def test_detect_writes_a_row_for_every_image_and_landmarks_reads_it(root):
    (root / "photos/=p6").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    photograph((160, 100), SQUARE).transpose(Image.Transpose.ROTATE_90).save("photos/=p6/turned.png", exif=exif)
    assert run("detect photos --detector=yunet.onnx --face=only --out=points.csv") == 0
    rows = {row.pop("path"): list(row.values()) for row in csv.DictReader((root / "points.csv").open())}
    assert len(rows) == 19
    assert [rows[f"p{person}/0.bmp"][-1][:13] for person in (1, 3, 5)] == ["no face", "several faces", "unreadable: i"]
    np.testing.assert_allclose(np.array(rows["./=p6/turned.png"][:10], float), points_of(*SQUARE).ravel(), atol=0.6)

    assert run(f"{EMBED} --landmarks=points.csv --out=a.npz") == run(f"{EMBED} {DETECT} --face=only --out=b.npz") == 0
    listed, detected = np.load("a.npz"), np.load("b.npz")
    assert len(detected["embeddings"]) == 16
    np.testing.assert_array_equal(listed["embeddings"], detected["embeddings"])
    assert listed["failed/cause"].tolist() == ["no landmarks"] * 3
    assert detected["failed/cause"].tolist() == [rows[f"p{person}/0.bmp"][-1] for person in (1, 3, 5)]
    for arrays in (listed, detected):
        assert arrays["failed/labels/identity"].tolist() == ["p1", "p3", "p5"]
        assert arrays["failed/labels/group"].tolist() == ["B"] * 3


def test_eval_counts_failures_by_group_and_a_second_look_embeds_nothing(root, computed):
    assert run(EVAL) == 0
    first = metrics(root)
    assert (first["fta"], first["fta/A"], first["fta/B"]) == pytest.approx((2 / 18, 0, 2 / 9))
    assert all(word in (root / "out/report.html").read_text() for word in ("YuNet", "SHA-256 of the images", "127.5"))
    computed.clear()
    assert run(f"{EVAL} --fmr=0.2") == 2 and metrics(root) == first
    assert run(f"{EVAL} --overwrite --fmr=0.2 --at-most=fmr=0.0001") == 3
    assert run(f"{EVAL} --overwrite --at-most=nonsense=1") == run(f"{EVAL} --overwrite --group-by=nonsense") == 2
    assert metrics(root)["fmr"] > first["fmr"]
    assert run("audit out/embeddings.npz --out=audit") == 0
    assert metrics(root, "audit") == first
    assert not computed


def test_eval_keeps_a_users_embeddings_and_reuses_its_own_for_other_groups(root, computed):
    assert run(f"{EMBED} {DETECT} --out=out/embeddings.npz") == 0
    users = (root / "out/embeddings.npz").read_bytes()
    assert run(EVAL) == 0
    (root / "groups.csv").write_text((root / "groups.csv").read_text().replace("B", "C"))
    computed.clear()
    assert (run(EVAL), run(f"{EVAL} --overwrite")) == (2, 0)
    assert "fta/C" in metrics(root)
    assert not computed
    assert (root / "out/embeddings.npz").read_bytes() == users


def test_a_listed_pair_with_a_failed_image_is_rejected_in_the_ten_fold_accuracy(root):
    genuine = [f"p{person}/1.bmp,p{person}/2.bmp,1" for person in range(6)] * 2
    impostor = [f"p0/{image}.bmp,p{person}/1.bmp,0" for person in range(2, 6) for image in range(3)]
    lines = [*genuine[:9], "p1/0.bmp,p1/1.bmp,1", *impostor[:9], "p1/0.bmp,p2/1.bmp,0"]
    (root / "pairs.csv").write_text("\n".join(["path1,path2,same", *lines]))
    for person, image in itertools.product(range(6), (1, 2)):
        photograph((160, 100), SQUARE, tint=(50 * person, 0)).save(f"photos/p{person}/{image}.bmp")
    assert run(f"{EVAL} --pairs=pairs.csv") == 0
    assert metrics(root)["accuracy"] == pytest.approx(19 / 20)


@pytest.fixture
def crowd(root):
    """25 people, all of whose photographs show a face, so that `GATE` passes."""
    for person, image in itertools.product(range(25), range(3)):
        (root / f"photos/p{person}").mkdir(exist_ok=True)
        tint = (60 * (person % 5) + image, 60 * (person // 5))
        photograph((160, 100), SQUARE, tint=tint).save(f"photos/p{person}/{image}.bmp")


GATE = "--overwrite --threshold=0.99 --at-most=fta=0.2"


@pytest.mark.slow
def test_images_that_are_not_read_keep_a_gate_from_passing(root, crowd):
    command = f"eval m.onnx --data=photos {DETECT} --out=out {GATE}"
    assert run(command) == 0
    for name, status in (("p0/3.xmp", 0), ("p0/3.heic", 4), ("stray.bmp", 4), ("unknown/0.bmp", 4), ("p25/0.x", 4)):
        file = root / "photos" / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes((root / "photos/p0/0.bmp").read_bytes())
        assert run(command) == status, name
        file.unlink()
    assert run(command) == 0


def test_images_that_a_pair_list_does_not_use_stop_nothing(root, crowd):
    (root / "photos/p0/3.heic").write_text("not read")
    lines = [f"p{i}/0.bmp,p{j % 25}/1.bmp,{int(i == j)}\n" for i in range(25) for j in (i, i + 7)]
    (root / "pairs.csv").write_text("path1,path2,same\n" + "".join(lines))
    assert run(f"eval m.onnx --data=photos {DETECT} --out=out {GATE} --pairs=pairs.csv") == 0
    assert run(f"embed m.onnx --data=photos {DETECT} --out=all.npz") == 0
    assert run(f"audit all.npz --out=audit {GATE}") == 4
    assert run(f"audit all.npz --out=audit {GATE} --pairs=pairs.csv") == 0


@pytest.mark.slow
def test_eval_and_audit_limit_every_attribute_in_any_order_of_columns(root, crowd):
    rows = [("identity", "race", "gender"), *((f"p{i}", "xy"[i % 2], "fm"[i < 12]) for i in range(25))]
    rulings = []
    for order in ((0, 1, 2), (2, 0, 1)):
        (root / "groups.csv").write_text("".join(",".join(row[at] for at in order) + "\n" for row in rows))
        for command, out in ((EVAL, "out"), ("audit out/embeddings.npz --groups=groups.csv --out=audit", "audit")):
            run(f"{command} --overwrite --threshold=0.99 --at-most=fmr_ratio=2 --at-most=fnmr/*=0.5")
            rulings.append(json.loads((root / out / "results.json").read_text())["limits"])
    assert {"fmr_ratio", "fmr_ratio/race", "fmr_ratio/gender", "fnmr/f & x", "fnmr/race=x"} <= rulings[0].keys()
    assert rulings == [rulings[0]] * 4


@pytest.mark.slow
@pytest.mark.parametrize(("alignment", "faceless"), [(DETECT, 0), (DETECT, 1), ("--landmarks=points.csv", 1)])
def test_a_pack_s_lost_images_are_failures_to_acquire(root, crowd, alignment, faceless):
    if faceless:
        photograph((160, 100)).save("photos/p1/0.bmp")
    assert run("detect photos --detector=yunet.onnx --out=points.csv") == 0
    assert run(f"pack photos {alignment} --out=pack") == run("embed m.onnx --data=pack --out=e.npz") == 0
    assert run(f"audit e.npz --out=out {GATE}") == 0
    assert metrics(root)["fta"] == pytest.approx(faceless / 75)


def test_no_gate_passes_on_unaligned_photographs_even_in_a_later_audit(root, crowd):
    assert run(f"eval m.onnx --data=photos --out=out {GATE}") == 4
    assert run(f"audit out/embeddings.npz --out=again {GATE}") == 4
    doubts = json.loads((root / "again/results.json").read_text())["doubts"]
    assert [doubt["stops_pass"] for doubt in doubts if "look unaligned" in doubt["text"]] == [True]


@pytest.mark.parametrize(("stated", "status"), [(75, 0), (90, 4)])
def test_no_gate_passes_on_records_that_were_cut_short(root, stated, status):
    write_records(root / "rec", {key: record(key // 3, key, encoded(face(key // 3, key, 16))) for key in range(75)})
    (root / "rec/property").write_text(f"{stated // 3},16,16\n{stated}\n")
    assert run("eval m.onnx --data=rec --out=out --fmr=0.1 --at-most=fta=0.2") == status


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "status"), [("warnings", 0), ("doubts", 4)])
def test_the_sentences_of_an_older_file_keep_their_force_and_stay_off_the_page(root, crowd, capsys, kind, status):
    assert run(f"{EMBED} {DETECT} --out=e.npz") == 0
    stored = {"format": 1, "facts": {"Model": "m"}, kind: ["See Ann Lee."]}
    with zipfile.ZipFile("e.npz", "a") as archive:
        archive.comment = b"fairjax embed " + json.dumps(stored).encode()
    assert run(f"audit e.npz --out=out {GATE}") == status
    assert "See Ann Lee." in capsys.readouterr().err
    assert "Ann Lee" not in (root / "out/results.json").read_text()


@pytest.mark.slow
def test_no_gate_passes_on_a_model_near_chance_even_at_a_second_look(root, crowd, monkeypatch):
    monkeypatch.setattr(
        "fairjax.embedding.acquisition.check_feeding", lambda *_: [Doubt("Near chance.", stops_pass=True)]
    )
    assert run(f"{EVAL} {GATE}") == 4
    (root / "groups.csv").write_text(
        "identity,group,format\n" + "".join(f"p{i},A,{'raw' if i else 'jpeg'}\n" for i in range(25))
    )
    assert run(f"{EVAL} {GATE}") == 4
    assert metrics(root)["fta/format=raw"] == 0


def test_search_takes_roles_from_the_groups_and_bounds_failures_in_no_group(root, crowd):
    (root / "photos/p25").mkdir()
    photograph((160, 100)).save("photos/p25/0.bmp")
    assert run(f"{EMBED} {DETECT} --out=e.npz") == 0
    images = itertools.product(range(25), range(3))
    rows = "".join(f"p{i}/{j}.bmp,A,{'gallery' if i < 5 and j == 0 else 'probe'}\n" for i, j in images)
    audit = "audit e.npz --groups=groups.csv --identification --overwrite --out=s --at-most=fta/*="
    # A's own images meet the last limit. They do not if the failure is A's.
    for group, limit, status in (("A", 0.4, 0), ("", 0.4, 0), ("", 0.085, 4)):
        (root / "groups.csv").write_text(f"path,group,role\n{rows}p25/0.bmp,{group},probe\n")
        assert run(f"{audit}{limit}") == status
    assert json.loads((root / "s/results.json").read_text())["intervals"]["fta/A"][1] < 0.085
    assert json.loads((root / "s/results.json").read_text())["counts"]["gallery_people"] == 5


def test_eval_overwrites_neither_of_a_users_files_of_embeddings(root):
    (root / "out").mkdir()
    for name in ("embeddings.npz", "eval-embeddings.npz"):
        np.savez(root / "out" / name, mine=[1])
    assert run(EVAL) == 2 and np.load("out/eval-embeddings.npz").files == ["mine"]


def test_embeddings_that_went_through_a_map_are_not_taken_for_the_models_own(root):
    assert run(EVAL) == 0
    with zipfile.ZipFile("out/embeddings.npz", "a") as archive:  # As `debias apply` marks its copy.
        provenance = Provenance.from_comment(archive.comment, "")
        archive.comment = dataclasses.replace(provenance, is_mapped=True, map_sha256="f00d" * 16).comment()
    assert run("audit out/embeddings.npz --out=audit") == run(EVAL) == 0
    assert "f00df00d" in (root / "audit/report.html").read_text()
    assert (root / "out/eval-embeddings.npz").exists()


def test_no_gate_passes_on_pairs_that_contradict_the_folders(root, crowd):
    rows = "".join(f"p{i}/0.bmp,p{i}/1.bmp,1\np{i}/0.bmp,p{(i + 7) % 25}/2.bmp,0\n" for i in range(25))
    for same, status in ((0, 0), (1, 4)):
        (root / "pairs.csv").write_text(f"path1,path2,same\n{rows}p0/2.bmp,p12/1.bmp,{same}\n")
        assert run(f"eval m.onnx --data=photos {DETECT} --pairs=pairs.csv --out=out {GATE}") == status


def test_an_unknown_yes_or_no_keeps_a_gate_from_passing(root, crowd):
    rows = "".join(f"p{person},A,{person % 2}\n" for person in range(24))
    for last, status in (("0", 0), ("", 4)):
        (root / "groups.csv").write_text(f"identity,group,hat\n{rows}p24,A,{last}\n")
        assert run(f"{EVAL} --overwrite --threshold=0.99 --attributes=hat --at-most=fta/hat=0.99") == status


def stop_after_eight(monkeypatch, command):
    call, seen = OnnxModel.__call__, []

    def failing(self, images):
        if len(seen) == 2:
            raise KeyboardInterrupt
        seen.append(1)
        return call(self, images)

    monkeypatch.setattr(embedder, "CPU_BATCH", 2)
    monkeypatch.setattr(journal, "_SECONDS_BETWEEN_SAVES", 0)
    with monkeypatch.context() as patch:
        patch.setattr(OnnxModel, "__call__", failing)
        assert run(command) == 130


def change_a_last_byte(root):
    """Lies beyond what a source's fingerprint reads."""
    photograph((300, 100), SQUARE, (0, 0, 1)).save("photos/p0/0.bmp")


def change_the_weights(root):
    (root / "m.data").write_bytes(np.full(48, 2, np.float32).tobytes())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "flags", "resumes"),
    [
        (lambda root: None, "", "after 8 of 18"),
        (lambda root: next(root.glob(".e.npz.unfinished/*-4.npz")).write_text("torn"), "", "after 4 of 18"),
        (change_a_last_byte, "", ""),
        (change_the_weights, "", ""),
        (lambda root: None, "--face=only", ""),
        (lambda root: None, "--channels=bgr", ""),
    ],
    ids=["same", "damaged", "data", "weights", "rule", "feeding"],
)
def test_embed_resumes_only_the_same_work(root, monkeypatch, capsys, change, flags, resumes):
    model = onnx.load(foreign(root, "(float[N,3,4,4] data) => (float[N,48] out)", "a = Flatten(data) out = Add(a, w)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(48, np.float32), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    photograph((300, 100), SQUARE).save("photos/p0/0.bmp")
    stop_after_eight(monkeypatch, f"{EMBED} {DETECT} --out=e.npz")
    change(root)
    assert run(f"{EMBED} {DETECT} {flags} --out=e.npz") == 0
    assert (f"Resuming {resumes}" if resumes else "Starting afresh") in capsys.readouterr().err
    assert run(f"{EMBED} {DETECT} {flags} --threads=1 --out=whole.npz") == 0
    assert (root / "e.npz").read_bytes() == (root / "whole.npz").read_bytes()
    assert not list(root.glob(".*"))


def test_eval_resumes(root, monkeypatch, capsys):
    stop_after_eight(monkeypatch, f"{EVAL} --no-flip")
    assert run(f"{EVAL} --no-flip") == 0
    assert "Resuming after 8 of 18" in capsys.readouterr().err


def test_pack_leaves_out_faceless_images_beyond_the_limit_on_unreadable_ones(root, capsys):
    (root / "photos/p5/0.bmp").unlink()
    command = f"pack photos {DETECT} --face=only --max-unreadable=0 --out=pack"
    assert run(command) == run(command) == 0
    assert capsys.readouterr().out.count("Packed 15 of 17 images") == 2
    assert {path.stat().st_mode & 0o777 for path in root.glob("pack/faces-*")} == {0o600}
    listing = json.loads((root / "pack/faces-00000.json").read_text())
    assert listing["unreadable"] == {"p1/0.bmp": "no face", "p3/0.bmp": "several faces"}
    assert run(command.replace("only", "central")) == run(f"embed m.onnx --data=pack {DETECT} --out=e.npz") == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{EMBED} {DETECT} --landmarks=groups.csv --out=e.npz", "leave out --detect"),
        (f"{EMBED} {DETECT} --max-unreadable=0 --out=e.npz", "p5/0.bmp"),
        (f"{EMBED} {DETECT} --threads=0 --out=e.npz", "--threads is 0"),
        (f"embed m.onnx --data=photos/p1/0.bmp {DETECT} --out=e.npz", "no face: 1"),
        (f"{EVAL} --where=colour=red", "no column 'colour'"),
        ("detect photos --detector=gone.onnx --out=p.csv", "not a file"),
        ("detect photos --detector=groups.csv --out=p.csv", "no ONNX model"),
        ("detect photos --detector=yunet.onnx --out=groups.csv", "exists already"),
        ("detect gone --detector=yunet.onnx --out=p.csv", "PATH is gone"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(root, capsys, command, message):
    before = set(root.iterdir())
    assert run(command) == 2
    assert message in capsys.readouterr().err
    assert set(root.iterdir()) == before


def test_progress_is_logged_in_whole_lines(monkeypatch, caplog):
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": iter([0, 1, 4, 10, 20]).__next__}))
    with caplog.at_level(logging.INFO, "fairjax"), progress.progress("embedding", 100, 20) as advance:
        for _ in range(4):
            advance(10)
    assert caplog.messages == [
        "embedding: 40 of 100 images (40%), 5.0 a second, 00:12 left",
        "embedding: 60 of 100 images (60%), 2.0 a second, 00:20 left",
    ]


def test_the_flags_know_a_tables_only_attribute_by_its_own_name(root):
    (root / "groups.csv").write_text((root / "groups.csv").read_text().replace("group", "Gender"))
    assert run(f"{EVAL} --group-by=gender") == 0
    assert metrics(root)["fta/B"] == pytest.approx(2 / 9)
    assert run(f"{EVAL} --where=gender=A --overwrite") == 0
    assert metrics(root)["fta"] == 0


def test_a_measured_condition_makes_no_groups_and_the_refusal_names_the_flag(capsys):
    assert run(f"{EVAL} --group-by=group,pose") == 2
    assert "give --adjust=pose" in " ".join(capsys.readouterr().err.split())


def test_an_age_that_embed_put_into_bands_is_adjusted_for_only_by_its_numbers(root, capsys):
    rows = (
        f"p{person}/{image}.bmp,{'AB'[person % 2]},{20 + 3 * person + image}\n" for person, image in np.ndindex(6, 3)
    )
    (root / "groups.csv").write_text("path,group,age\n" + "".join(rows))
    assert run(f"{EMBED} {DETECT} --out=e.npz") == 0
    assert run("audit e.npz --adjust=age --out=out") == 2
    assert "is kept in bands" in " ".join(capsys.readouterr().err.split())
    assert run("audit e.npz --groups=groups.csv --adjust=age,brightness --out=out") == 0
    conditions = json.loads((root / "out/results.json").read_text())["adjusted"]["conditions"]
    assert conditions == {"age": "a number", "brightness": "a number"}


def test_conditions_are_kept_as_labels_that_make_no_groups_and_yield_to_the_users_own(root, computed):
    assert run(f"{EVAL} --adjust=brightness --where=face_size>=10") == 0
    stored = np.load("out/embeddings.npz")
    assert stored["face_size"] == pytest.approx(60 * 35 / 112, rel=0.02)
    assert np.isnan(stored["failed/labels/pose"]).all()
    assert list(json.loads((root / "out/results.json").read_text())["families"]) == ["group"]
    assert "fnmr_ratio_adjusted" in metrics(root)
    computed.clear()
    (root / "groups.csv").write_text(
        "identity,group,pose\n" + "".join(f"p{i},{'AB'[i % 2]},{'xy'[i // 3]}\n" for i in range(6))
    )
    assert run(f"{EVAL} --adjust=brightness,pose --overwrite") == 0
    again = np.load("out/embeddings.npz")
    assert not computed
    assert set(again["pose"]) == {"x", "y"}
    np.testing.assert_array_equal(again["brightness"], stored["brightness"])
    assert list(json.loads((root / "out/results.json").read_text())["families"]) == ["group"]
