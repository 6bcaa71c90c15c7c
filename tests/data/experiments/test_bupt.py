import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.data.experiments.face_sources import open_people
from fairjax.errors import InputError
from fairjax.main import main
from tests.face_files import (
    RACES,
    encoded,
    face,
    said,
    write,
    write_bupt_folders,
    write_bupt_records,
    write_lfw,
    write_rfw,
)
from tests.tiny import config_of, flags, train

pytestmark = pytest.mark.slow

TABLE_2 = [*(f"rfw/eer/{race}" for race in RACES), "rfw/eer_std", "rfw/eer_gini", "rfw/eer_ser"]
TABLE_3 = ["lfw/eer", "lfw/auc", "lfw/eer_std", "lfw/eer_gini", "lfw/eer_ser"]
METHODS = ["arcface", "magface", "cifp", "mixfairface", "labellessface"]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    return {
        "data__path": write_bupt_records(root / "bupt"),
        "data__rfw_path": write_rfw(root / "rfw"),
        "data__lfw_path": write_lfw(root / "lfw", as_bin=True),
    }


@pytest.mark.parametrize("method", METHODS)
def test_every_method_writes_every_column_of_the_paper_s_tables(tmp_path, paths, method):
    metrics = train(f"labellessface_bupt:smoke,{method}", tmp_path, train__epochs=1, **paths)["metrics"]
    assert all(isinstance(metrics[name], float) for name in TABLE_2 + TABLE_3)
    assert metrics["rfw/eer_std"] == pytest.approx(np.std([metrics[name] for name in TABLE_2[:4]]))
    assert metrics["lfw/eer_std"] == pytest.approx(abs(metrics["lfw/eer/Male"] - metrics["lfw/eer/Smiling"]) / 2)
    assert metrics["rfw/accuracy"] == pytest.approx(np.mean([metrics[f"rfw/accuracy/{race}"] for race in RACES]))


def test_a_sample_of_the_people_may_stand_in_for_all(paths):
    assert build_data(config_of("labellessface_bupt:smoke", data__max_people=3, **paths)).num_classes == 3


def test_the_launcher_plans_the_five_runs(tmp_path, paths):
    command = [Path(__file__).parents[3] / "launch/face_study.sh", tmp_path / "a study", *paths.values(), "--dry-run"]
    environment = os.environ | {"PYTHON": sys.executable, "VARIANTS": "resnet34"}
    planned = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.splitlines()
    assert all(method in Path(line).name for method, line in zip(METHODS, planned, strict=True))


def test_the_recipe_is_the_paper_s():
    config = config_of("labellessface_bupt")
    assert (config.model.name, config_of("labellessface_bupt:resnet34").model.name) == ("iresnet34", "resnet34")
    assert (config.train.batch_size, config.train.epochs, config.data.validation) == (256, 30, 0.1)
    assert (config.data.attribute_rule, config.data.min_attribute_images) == ("paper", 101)


def test_folders_and_records_give_the_same_people_and_races(tmp_path, paths):
    for path in (paths["data__path"], write_bupt_folders(tmp_path)):
        people = open_people("data.path", path)
        assert sorted(people.names) == [f"m.0b{person}" for person in range(8)]
        order = RACES if path == tmp_path else ("Caucasian", "Indian", "Asian", "African")
        assert people.groups.tolist() == [order[int(name[-1]) % 4] for name in people.names]


def test_people_numbered_within_each_race_stay_apart(tmp_path):
    for folder in ("Asian/1", "White/1", "Asian/2"):
        write(tmp_path / "own" / folder / "a.jpg", "")
        write(tmp_path / "freebase" / folder.replace("/", "/m.") / "a.jpg", "")
    assert open_people("data.path", tmp_path / "own").names.tolist() == ["Asian/1", "Asian/2", "White/1"]
    assert open_people("data.path", tmp_path / "freebase").identity.tolist() == ["m.1", "m.2", "m.1"]


def test_all_three_sets_may_share_one_folder(tmp_path):
    root = write_lfw(write_rfw(write_bupt_folders(tmp_path)))
    data = build_data(config_of("labellessface_bupt:smoke", data__path=root, data__rfw_path=root, data__lfw_path=root))
    assert (data.num_classes, len(data.tests["rfw"].dataset), len(data.tests["lfw"].dataset)) == (8, 240, 60)
    (root / "lfw_attributes.txt").unlink()
    with pytest.raises(InputError, match=r"Found no lfw_attributes\.txt"):
        build_data(config_of("labellessface_bupt:smoke", data__path=root, data__lfw_path=root))


def test_what_unaligned_folders_are_warned_of(tmp_path, paths):
    bupt, lfw = write_bupt_folders(tmp_path / "bupt"), write_lfw(tmp_path / "lfw")
    write(bupt / "race_per_7000/Asian/m.0as_3/0.jpg", encoded(face(0, 0)))
    data = build_data(config_of("labellessface_bupt:smoke", **paths | {"data__path": bupt, "data__lfw_path": lfw}))
    assert (data.tests["lfw"].dataset.frame.crop, data.tests["rfw"].dataset.frame.crop) == (134 / 250, 1)
    assert set(data.feed(0).arrays) == {"image", "index", "label", "group"}  # A method is handed only what it lists.
    assert "look unaligned" in said(data, stops_pass=False)
    assert "only approximates alignment" in said(data.tests["lfw"], stops_pass=True)
    assert "One is m.0as_3" in said(data.tests["rfw"], stops_pass=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a/1.jpg\t0.000\t1.000\n", "lacks the records' identity 1"), ("a/1.jpg\t0\t4\n", "line 1: expected")],
)
def test_a_bad_list_of_races(tmp_path, content, message):
    write(write_bupt_records(tmp_path) / "train_balancedface.lst", content)
    with pytest.raises(InputError, match=message):
        open_people("data.path", tmp_path)


@pytest.mark.parametrize(("fault", "message"), [("cut", "Indian_test.bin is cut short"), ("groups", "past the limit")])
def test_a_bad_test_set_stops_the_run_before_it_starts(tmp_path, paths, capsys, fault, message):
    if fault == "cut":
        last = write_rfw(tmp_path / "rfw", bins=True) / "Indian_test.bin"
        fields = {"data__rfw_path": write(last, last.read_bytes()[:5000]).parent}
    else:
        rows = [["identity", *map(str, range(501))], ["Given0_Family", *"1" * 501]]
        fields = {"data__groups": write(tmp_path / "groups.csv", "\n".join(map(",".join, rows)))}
    assert main(flags("labellessface_bupt:smoke", tmp_path / "run", **paths | fields)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
