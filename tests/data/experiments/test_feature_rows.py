import jax
import numpy as np
import pytest

import fairjax
from fairjax.config.uowreg import METHODS
from fairjax.data.experiment import Part, build_data
from fairjax.data.pipeline.rows import RowViews, decoupling_weights
from fairjax.errors import InputError
from fairjax.labels.categories import read_categories
from fairjax.labels.columns import Columns
from fairjax.labels.features import read_features
from fairjax.labels.rows import PeopleRule
from fairjax.main import main
from fairjax.methods.method import Peers
from fairjax.outputs.folder import OutputFolder
from fairjax.training.run import prepare
from tests import tiny

pytestmark = pytest.mark.slow

ROWS = 600


def make_columns(seed=0):
    """Each person has three rows. The site and the topic agree in 3 of 4 rows, and each shows in four features."""
    random = np.random.default_rng(seed)
    person = np.arange(ROWS) // 3
    site = person % 2
    topic = site ^ (random.random(ROWS) < 0.25)
    values = random.normal(size=(ROWS, 12)) + 4 * np.repeat(np.c_[site, topic, np.zeros(ROWS)], 4, axis=1)
    features = {f"e{index}": (column * 10 ** (index % 3)).round(3) for index, column in enumerate(values.T)}
    return {
        "person": person,
        "site": np.array(["Lima", "Oslo"])[site],
        "topic": topic,
        "age": 18 + person / 4,
    } | features


def write(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture
def configure(tmp_path):
    def configure(variants="", columns=None, **fields):
        path = write(tmp_path / "rows.csv", columns or make_columns())
        usual = {"data__path": path, "data__bias": "site", "data__target": "topic"}
        return tiny.config_of(f"uowreg_features:{variants}", **usual | fields)

    return configure


def test_people_stay_apart_and_only_training_rows_set_the_scale(configure):
    data = build_data(configure(data__validation_share=0.2))
    train, validation, test = data.splits["train"], data.splits["validation"], data.tests["probe"].test
    people = [set(part.rows // 3) for part in (train, validation, test)]
    assert list(map(len, people)) == [128, 32, 40] and len(set.union(*people)) == 200
    np.testing.assert_allclose(data.preprocessing.mean, train.source.values[train.rows].mean(axis=0), atol=1e-3)


def test_a_files_own_split_is_used(configure):
    columns = make_columns() | {"split": np.arange(ROWS) // 200}
    assert sorted(build_data(configure(columns=columns)).tests["probe"].test.rows) == list(range(400, 600))


def test_a_continuous_bias_is_binned_beside_a_categorical_one(configure):
    data = build_data(configure(data__bias="age,site", data__bins=4))
    ages = ["18 to 30.25", "30.5 to 42.75", "43 to 55.25", "55.5 to 67.75"]
    assert data.tests["probe"].names.groups == {"age": ages, "site": ["Lima", "Oslo"]}
    train = data.splits["train"]
    np.testing.assert_array_equal(train.fields["group"], np.c_[train.rows // 150, train.rows // 3 % 2])


@pytest.mark.parametrize(("common", "others"), [(0, range(1, 30)), (99, range(30))])
def test_a_number_that_most_rows_share_is_a_bin_of_its_own(common, others):
    names, _ = read_categories(Columns.of({"income": [*[common] * 500, *others, np.nan]}, "rows")["income"], 5)
    assert set(names) == {str(common), f"{others[0]} to 29", ""}


@pytest.mark.parametrize(
    ("extra", "fields", "message"),
    [
        ({"age": [f"{row} days" for row in range(ROWS)]}, {"data__bias": "age"}, "100% of a batch would be alone"),
        ({"age": [*range(ROWS - 1), "90+"]}, {"data__bias": "age"}, r"line 601, column 'age': '90\+' is not a number"),
        ({"site": ["", *"ab" * 299, "a"]}, {}, "no value of 'site' for 1 of the 600 rows, such as row 1"),
        ({"topic": [""] * 100 + [0, 1] * 250}, {}, "data.decouple needs 'topic'"),
        ({"split": ["train"] * 599 + ["later"]}, {}, "line 601: split is 'later'"),
        ({"person": range(ROWS)}, {"data__views": "identity"}, "No two training rows"),
        ({}, {"data__bias": "sight"}, "no column 'sight'. Did you mean 'site'"),
        ({}, {"data__ignore": "e1,e99"}, "no column 'e99'"),
        ({}, {"data__path": ""}, "data.path is not set"),
    ],
)
def test_bad_input_is_refused(configure, extra, fields, message):
    with pytest.raises(InputError, match=message):
        build_data(configure(columns=make_columns() | extra, **fields))


def test_the_weights_make_label_and_group_independent_and_keep_their_frequencies():
    labels, groups = np.repeat([0, 0, 1, 1], [50, 10, 20, 20]), np.repeat([0, 1, 0, 1], [50, 10, 20, 20])
    cells = np.bincount(2 * labels + groups, decoupling_weights(labels, groups[:, None]))
    np.testing.assert_allclose(cells, 100 * np.outer([0.6, 0.4], [0.7, 0.3]).ravel())


@pytest.mark.parametrize(
    ("variant", "agreement"), [("uowreg", 0.5), ("ow", 0.5), ("simclr", 0.5), ("label_free", 0.75), ("erm", 0.75)]
)
def test_uowreg_and_its_self_supervised_baselines_decouple_their_batches(configure, variant, agreement):
    batch = build_data(configure(variant, train__batch_size=8192)).feed(3).arrays
    assert np.mean(batch["label"] == batch["group"][:, 0]) == pytest.approx(agreement, abs=0.04)


def test_views_by_identity_share_person_and_target_and_depend_only_on_the_step(configure):
    data, columns = build_data(configure(data__views="identity")), make_columns()
    train, batch = data.splits["train"], data.feed(5).arrays
    rows = (batch["image"] == train.source.values).all(axis=-1).argmax(axis=-1)
    np.testing.assert_array_equal(rows[:, 0], train.rows[batch["index"]])
    assert not np.ptp(rows // 3, axis=1).any() and not np.ptp(columns["topic"][rows], axis=1).any()
    assert np.mean(rows[:, 1] != rows[:, 0]) > 0.25
    np.testing.assert_array_equal(data.feed(5, Part(1, 2)).arrays["image"], batch["image"][128:])


def test_noise_and_masking_follow_each_features_scale():
    mean, std = np.float32([5, -300]), np.float32([1, 100])
    keys, row = jax.random.split(jax.random.key(0), 4000), np.zeros((1, 1, 2), np.float32)
    noisy = jax.jit(jax.vmap(RowViews(mean, std, 0.5, 0), (0, None)))(keys, row)
    masked = jax.jit(jax.vmap(RowViews(mean, std, 0, 0.25), (0, None)))(keys, row)
    np.testing.assert_allclose(np.std(noisy, axis=0).ravel(), [0.5, 50], rtol=0.05)
    np.testing.assert_allclose(np.mean(masked, axis=0).ravel(), mean / 4, rtol=0.1)


@pytest.mark.parametrize("variants", [*METHODS, "gaussian", "raw,erm"])
def test_every_method_traces_on_rows(configure, tmp_path, variants):
    run = prepare(configure(f"smoke,{variants}"), OutputFolder(tmp_path / "run"))
    method, batch, key = run.method, run.data.feed(0).arrays, jax.random.key(0)

    def loss(batch):
        views = batch["image"][:, None].repeat(method.num_views, axis=1)
        outputs = method.model.init_with_output(key, views, train=True, peers=Peers())[0]
        return method.loss(outputs, batch, method.init_state(), key)[0]

    assert jax.eval_shape(loss, batch).shape == ()


def test_flags_give_widths_where_the_default_has_none(configure):
    config = configure(model__hidden="32,8", method__projector=[12])
    assert (config.model.hidden, config.method.projector) == ((32, 8), (12,))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    path = write(folder / "rows.csv", make_columns())
    fields = {"data__path": path, "data__bias": "site", "data__target": "topic", "train__epochs": 2}
    tiny.train("uowreg_features", folder / "run", train__batch_size=64, optimizer__learning_rate=0.03, **fields)
    return folder / "run"


def test_embed_matches_columns_by_name_keeps_the_labels_and_removes_the_bias(run, tmp_path, caplog):
    columns = make_columns(seed=1)
    values = np.stack([columns[f"e{index}"] for index in range(12)], axis=1)
    columns["e3"][7] = np.nan
    path = write(tmp_path / "new.csv", dict(reversed(columns.items())) | {"e12": columns["age"]})
    assert main(["embed", str(run), f"--data={path}", f"--out={tmp_path / 'new.npz'}"]) == 0
    written = read_features(tmp_path / "new.npz", PeopleRule())
    assert np.flatnonzero(~written.kept).tolist() == [7]
    assert set(written.rows.columns.names) == {"person", "site", "topic", "age", "e12"}
    assert written.rows.columns["site"].text.tolist() == columns["site"].tolist()
    np.testing.assert_allclose(written.values, fairjax.open_run(run).model.embed(values)[written.kept], atol=1e-5)

    def label(name):
        return written.rows.columns[name].text[written.kept]

    def gap(of, given):
        one, other = (written.values[(label(of) == name) & given] for name in set(label(of)))
        return np.linalg.norm(one.mean(axis=0) - other.mean(axis=0))

    assert gap("site", label("topic") == "1") < gap("topic", label("site") == "Oslo") / 2


def test_other_features_and_image_verbs_are_refused(run, tmp_path, capsys):
    np.savez(tmp_path / "narrow.npz", embeddings=np.ones((3, 11)))
    lacking = write(tmp_path / "lacking.csv", {name: cells for name, cells in make_columns().items() if name != "e4"})
    out = f"--out={tmp_path / 'out.npz'}"
    for words, message in [
        (["embed", f"--data={tmp_path / 'narrow.npz'}", out], "has 11 features, and the run takes 12"),
        (["embed", f"--data={lacking}", out], "lacks 1 of the 12 feature columns: e4"),
        (["embed", f"--data={lacking}", "--flip", out], "Leave out --flip"),
        (["export", "--size=112", f"--out={tmp_path / 'out.onnx'}"], "Leave out --size"),
        (["eval", f"--data={tmp_path}", f"--out={tmp_path / 'out.eval'}"], "takes rows of features"),
    ]:
        assert main([*words, str(run)]) == 2
        assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out.*"))
