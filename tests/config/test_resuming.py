from pathlib import Path

import pytest

from fairjax.config.loading import load_config
from fairjax.config.resuming import resumed_config
from fairjax.errors import InputError
from fairjax.files import to_plain


def stored_by_first_release(overrides=None):
    """The paper's recipe as cc87c3d stored it: float32, and without the fields that came later."""
    config = to_plain(load_config("labellessface_bupt", overrides).to_dict())
    config["model"]["dtype"] = "float32"
    del config["model"]["batch_norm_scope"]
    return {"config": config}


def numerics(loaded):
    return loaded.model.dtype, loaded.model.batch_norm_scope


@pytest.mark.parametrize(
    ("first", "second", "scope"),
    [("jit", "jit", "global"), ("pmap", "pmap", "device"), ("jit", "pmap", "device"), ("pmap", "jit", "device")],
)
def test_an_older_run_keeps_its_settings_where_the_defaults_have_moved(first, second, scope):
    loaded = load_config("labellessface_bupt", {"train.parallel": second})
    resumed = resumed_config(loaded, stored_by_first_release({"train.parallel": first}), "run")
    assert numerics(resumed) == ("float32", scope)
    assert numerics(loaded) == ("bfloat16", "device")


@pytest.mark.parametrize(("field", "value"), [("model.dtype", "float32"), ("model.batch_norm_scope", "global")])
def test_a_run_of_this_release_is_not_reused_for_other_numerics(field, value):
    usual, chosen = load_config("labellessface_bupt"), load_config("labellessface_bupt", {field: value})
    for stored, asked in [(usual, chosen), (chosen, usual)]:
        with pytest.raises(InputError, match=f"{field} was"):
            resumed_config(asked, {"config": to_plain(stored.to_dict())}, "run")


@pytest.mark.parametrize("value", [False, True])
def test_a_run_that_stored_the_removed_choice_of_readers_resumes(value):
    loaded = load_config("labellessface_bupt")
    stored = to_plain(loaded.to_dict())
    stored["data"]["legacy_readers"] = value
    assert resumed_config(loaded, {"config": stored}, "run").to_dict() == loaded.to_dict()


def test_a_run_moves_between_pmap_and_jit():
    jit, pmap = (load_config("labellessface_demo", {"train.parallel": name}) for name in ("jit", "pmap"))
    for stored, asked in [(jit, pmap), (pmap, jit)]:
        assert resumed_config(asked, {"config": to_plain(stored.to_dict())}, "run").model.batch_norm_scope == "device"


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"model.dtype": "bfloat16"}, "model.dtype was 'float32' and is now 'bfloat16'"),
        ({}, {"model.batch_norm_scope": "device"}, "model.batch_norm_scope was 'global' and is now 'device'"),
        ({"train.epochs": "5"}, {}, "train.epochs was 5 and is now 30"),
    ],
)
def test_a_change_that_the_user_made_is_refused(first, second, message):
    with pytest.raises(InputError, match=message):
        resumed_config(load_config("labellessface_bupt", second), stored_by_first_release(first), "run")


def test_pmap_normalises_by_device_and_refuses_to_be_told_otherwise():
    pmap = {"train.parallel": "pmap"}
    assert load_config("labellessface_demo", pmap).model.batch_norm_scope == "device"
    with pytest.raises(InputError, match=r"Set train\.parallel=jit"):
        load_config("labellessface_demo", pmap | {"model.batch_norm_scope": "global"})


def test_an_edit_to_a_copy_of_the_older_digits_config_is_another_run(tmp_path):
    released, copy = Path(__file__).parents[1] / "released/0e077e4/configs/uowreg_cmnist.py", tmp_path / "mine.py"
    stored = to_plain(load_config(f"{released}:cpu").to_dict())
    copy.write_text(released.read_text().replace('"train.epochs": 8,', '"train.epochs": 30,'))
    with pytest.raises(InputError, match=r"train\.epochs was 8 and is now 30"):
        resumed_config(load_config(f"{copy}:cpu"), {"config": stored}, "run")


def test_an_older_run_on_digits_keeps_its_alpha_but_is_no_run_of_ow():
    stored = to_plain(load_config("uowreg_cmnist:cpu", {"method.alpha": 0}).to_dict())
    del stored["evaluation"]["recoloured"]
    assert resumed_config(load_config("uowreg_cmnist:cpu"), {"config": stored}, "run").method.alpha == 0
    with pytest.raises(InputError, match=r"method\.alpha"):
        resumed_config(load_config("uowreg_cmnist:cpu,ow"), {"config": stored}, "run")
