import json

import numpy as np
import pytest
from matplotlib.figure import Figure

from fairjax.audit.classification.predictions import CHANCE_LEVEL
from fairjax.comparison import figures
from fairjax.comparison.goals import pareto_front
from fairjax.comparison.paper_tables import paper_tables, pivoted_tables
from fairjax.comparison.selection import Display, load_comparison
from fairjax.comparison.swept_fields import swept_fields
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.outputs.feature_map import FeatureMap, PointLabels, read_feature_map, write_feature_map
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import combine
from fairjax.report.latex import as_latex, latex_text
from fairjax.report.tables import DisplayTable, as_markdown, markdown_text
from tests.commands.test_compare import warnings_of
from tests.plain_results import results_of


def write_run(root, variant, metrics, seed=0, **method):
    folder = OutputFolder(root / f"{len(list(root.iterdir())):02}")
    results = results_of({name: value for name, value in metrics.items() if name != "chance"})
    if chance := metrics.get("chance"):
        results.sections[CHANCE_LEVEL] = dict.fromkeys(results.metrics, chance)
    with folder.claim("train", {"config": {"seed": seed, "method": method}, "variants": [variant]}):
        folder.write_results(combine({"test": results}))
    return folder


def compared(root, columns, **display):
    """Compares models a, b, c… that have these values of each metric."""
    for name, values in zip("abcdef", zip(*columns.values(), strict=True), strict=False):
        write_run(root, name, dict(zip(columns, values, strict=True)))
    return load_comparison([root], Display(**display))


def bold_rows(table, column=1):
    return "".join(row[0] for index, row in enumerate(table.rows) if (index, column) in table.bold)


@pytest.mark.parametrize(
    ("columns", "best"),
    [
        ({"eer": [0.2, 0.1, 0.3]}, "b"),
        ({"auc": [0.2, 0.1, 0.3]}, "c"),
        ({"fdr": [0.9, 0.8, 0.7]}, "a"),
        ({"fnmr_at_fmr_0.01": [0.2, 0.1, None]}, "b"),
        ({"bias_accuracy": [0.9, 0.55, 0.3], "chance": [0.5] * 3}, "b"),
        ({"bias_accuracy": [0.9, 0.55, 0.3], "chance": [0.25] * 3}, "c"),
        ({"bias_accuracy": [0.9, 0.55, 0.3], "chance": [0.5, 0.5, None]}, ""),
        ({"bias_accuracy": [0.9, 0.55, 0.3]}, ""),
        ({"bias_balanced_accuracy_nonlinear": [0.9, 0.55, 0.3], "chance": [0.5] * 3}, "b"),
        ({"bias_accuracy_floor": [0.9, 0.55, 0.3], "chance": [0.5] * 3}, ""),
        ({"threshold": [0.2, 0.1, 0.3]}, ""),
        ({"my_own_eer": [0.2, 0.1, 0.3]}, ""),
        ({"eer": [0.10001, 0.10002, 0.3]}, "ab"),
        ({"eer": [0.1, 0.1, 0.1]}, ""),
        ({"eer": [0.1, None, None]}, ""),
    ],
)
def test_the_best_is_bold_only_where_it_is_known(tmp_path, columns, best):
    (table,) = paper_tables(compared(tmp_path, columns, metrics=list(columns)[:1]))
    assert bold_rows(table) == best and ("Bold" in table.note) == bool(best)


def test_seeds_on_either_side_of_chance_do_not_cancel(tmp_path):
    for variant, leaks in (("a", (0.1, 0.9)), ("b", (0.55, 0.56))):
        for seed, leak in enumerate(leaks):
            write_run(tmp_path, variant, {"bias_accuracy": leak, "chance": 0.5}, seed)
    assert bold_rows(paper_tables(load_comparison([tmp_path], Display()))[0]) == "b"


def test_audits_at_different_operating_points_have_no_best(tmp_path):
    for fmr, fnmr in ((0.001, 0.2), (0.01, 0.1)):
        with (folder := OutputFolder(tmp_path / str(fmr))).claim("audit", {"fmr": fmr}):
            folder.write_results(combine({"": results_of({"fnmr": fnmr})}))
    assert not paper_tables(load_comparison([tmp_path], Display()))[0].bold


@pytest.mark.parametrize(
    ("values", "decimals", "shown"),
    [
        ([1.0, 0.6994], None, ["1.000", "0.699"]),
        ([0.03163, 0.00277], None, ["0.0316", "0.0028"]),
        ([66.12, 2.44], None, ["66.1", "2.4"]),
        ([0.9996, 0.95], None, ["0.9996", "0.9500"]),
        ([0.0, 0.0], None, ["0.000", "0.000"]),
        ([0.9996, 0.95], 2, ["1.00", "0.95"]),
    ],
)
def test_a_column_has_one_number_of_decimals(tmp_path, values, decimals, shown):
    (table,) = paper_tables(compared(tmp_path, {"x": values}, decimals=decimals))
    assert [row[1] for row in table.rows] == shown


def test_the_pareto_front_is_what_no_model_beats(tmp_path):
    accuracy, bias = [0.9, 0.8, 0.8, 0.7, 0.6, 0.99], [0.9, 0.6, 0.7, 0.2, 0.45, None]
    comparison = compared(tmp_path, {"target_accuracy": accuracy, "bias_accuracy": bias, "chance": [0.5] * 6})
    assert [entry.label for entry in pareto_front(comparison.entries, comparison.axes)] == ["a", "b", "e"]
    assert pareto_front(comparison.entries, ["test/target_accuracy", "test/unknown"]) == []
    figures.trade_off(comparison).draw(figure := Figure())
    (line,) = (line for line in figure.axes[0].lines if line.get_label() == "Pareto front")
    assert line.get_xydata().tolist() == [[0.9, 0.9], [0.8, 0.6], [0.6, 0.45]]


def test_a_swept_field_gives_curves_and_a_pivoted_table(tmp_path):
    for seed, noise in enumerate([-0.01, 0.01]):
        write_run(tmp_path, "plain", {"eer": 0.25 + noise}, seed, alpha=2)
        for variant, alpha, sizes in (("ow", 1, [128, 2, 8]), ("uow", 0.25, [2, 128])):
            for m in sizes:
                write_run(tmp_path, variant, {"eer": 0.2 + alpha / m + noise}, seed, alpha=alpha, m=m)
    comparison = load_comparison([tmp_path], Display())
    (swept,) = swept_fields(comparison.entries)  # The variants set α, so it is not swept.
    (table,) = pivoted_tables(comparison, swept, comparison.metrics)
    assert as_markdown(table).splitlines()[2:7] == [
        "| method.m | 2 | 8 | 128 |",
        "|---|--:|--:|--:|",
        "| ow | 0.700 ± 0.014 | 0.325 ± 0.014 | 0.208 ± 0.014 |",
        "| uow | 0.325 ± 0.014 |  | **0.202 ± 0.014** |",
        "| plain | **0.250 ± 0.014** | **0.250 ± 0.014** | 0.250 ± 0.014 |",
    ]
    figures.curves(comparison, swept, comparison.metrics).draw(figure := Figure())
    (axes,) = figure.axes
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    np.testing.assert_allclose(lines["ow"], [[m, 0.2 + 1 / m] for m in (2, 8, 128)])
    np.testing.assert_allclose(lines["plain"], [[2, 0.25], [128, 0.25]])
    np.testing.assert_allclose(np.ptp(axes.collections[0].get_segments(), axis=1)[:, 1], 2 * 0.01 * 2**0.5)
    assert axes.get_xscale() == "log"


def test_fields_that_only_change_together_are_not_swept(tmp_path):
    for weight, kind in ((0.05, "mmd"), (0.33, "kl")):
        write_run(tmp_path, "uow", {"eer": weight}, weight=weight, kind=kind)
    assert swept_fields(load_comparison([tmp_path], Display()).entries) == []


def small_map(values=("0", "1", "2")):
    target, bias = np.array([0, 1, 2, -1, 0, 1]), np.array([0, 1] * 3)
    labels = PointLabels("digit", values, target), PointLabels("colour", ("red", "green"), bias)
    return FeatureMap("test", np.arange(12.0).reshape(6, 2), labels)


@pytest.mark.parametrize("values", [("0", "1", "2"), ("cat", "$dog", "_emu")])
def test_each_model_s_stored_map_is_drawn_whole(tmp_path, values):
    for variant in "abc":
        folder = write_run(tmp_path, variant, {"eer": 0.1})
        if variant != "b":
            write_feature_map(folder.feature_map, small_map(values))
    assert read_feature_map(folder.feature_map).attributes[0].codes.tolist() == [0, 1, 2, -1, 0, 1]
    text, *plots = figures.feature_maps(load_comparison([tmp_path], Display()))
    assert "stored no map: b." in text and [plot.name for plot in plots] == ["tsne digit", "tsne colour", "tsne"]
    for plot in plots:
        plot.draw(figure := Figure(layout="constrained"))
        assert [axes.get_title() for axes in figure.axes] == ["a", "c"]
        drawn = np.concatenate([points.get_offsets() for points in figure.axes[1].collections])
        assert sorted(drawn.tolist()) == small_map().positions.tolist()
    folder.feature_map.write_bytes(b"PK")
    with pytest.raises(InputError, match=r"feature_map\.npz is damaged.*Remove it"):
        load_comparison([tmp_path], Display())


def test_the_command_writes_the_chosen_columns_in_every_format(tmp_path):
    (root := tmp_path / "runs").mkdir()
    for seed in range(2):
        for variant, eer in (("a_1", 0.2), ("b", 0.1)):
            write_run(root, variant, {"eer": eer + seed / 50, "auc": 0.5, "eer_std": eer / 10}, seed)
    words = ["compare", str(root), f"--out={tmp_path / 'out'}", "--metrics=eer_std,eer"]
    assert main([*words, "--decimals=-1"]) == 2 and main([*words, "--decimals=2"]) == 0
    texts = {path.name: path.read_text("utf-8") for path in (tmp_path / "out").glob("[cr]*.*")}
    assert "| Model | eer\\_std ↓ | eer ↓ |" in texts["comparison.md"]
    assert "| b | **0.01 ± 0.00** | **0.11 ± 0.01** |" in texts["comparison.md"]
    assert r"a\_1 & 0.02 $\pm$ 0.00 & 0.21 $\pm$ 0.01 \\" in texts["comparison.tex"]
    assert r"b & \textbf{0.01 $\pm$ 0.00} & \textbf{0.11 $\pm$ 0.01} \\" in texts["comparison.tex"]
    assert texts["report.html"].count('class="bold"') == 2
    assert json.loads(texts["results.json"])["pareto_front"] == ["b"]


@pytest.mark.parametrize(
    ("text", "latex", "markdown"),
    [
        (r"\input{x} 5%", r"\textbackslash{}input\{x\} 5\%", r"\\input{x} 5%"),
        ("# a|b\n$c$", r"\# a\textbar{}b \$c\$", r"\# a\|b \$c\$"),
        ("- a--b", r"- a-{\kern0pt}-b", r"\- a--b"),
        ("1. α=-1 `x`", r"1. $\alpha$=$-$1 \textasciigrave{}x\textasciigrave{}", r"1\. α=-1 \`x\`"),
        ("-0.5 resnet-18", "$-$0.5 resnet-18", "-0.5 resnet-18"),
    ],
)
def test_a_name_stays_text(text, latex, markdown):
    assert (latex_text(text), markdown_text(text)) == (latex, markdown)


def test_a_long_latex_table_continues_with_its_bold_cells():
    latex = as_latex(
        DisplayTable("T", ["Model", "x"], [[f"m{n}", str(n)] for n in range(50)], "", frozenset({(45, 1)}))
    )
    first, second = latex.split("\n\n")
    assert "m39 &" in first and r"m45 & \textbf{45}" in second and latex.count("textbf") == 1


@pytest.mark.parametrize(
    ("target", "bias", "bold"),
    [("Smile", "Gender", ["b", "b"]), ("smile", "race", ["", ""]), ("nose", "gender", ["", "b"])],
)
def test_a_run_and_a_probe_of_other_columns_do_not_compete(tmp_path, target, bias, bold):
    for name, verb, description, accuracy, leak in [
        ("a", "train", {"config": {"data": {"target": "smile", "bias": ["gender"]}}}, 0.8, 0.9),
        ("b", "probe", {"target": target, "bias": [bias]}, 0.9, 0.6),
    ]:
        results = results_of({"accuracy": accuracy, "bias_accuracy": leak})
        results.sections[CHANCE_LEVEL] = {"bias_accuracy": 0.5}
        with (folder := OutputFolder(tmp_path / name)).claim(verb, description):
            folder.write_results(combine({"probe": results}))
    comparison = load_comparison([tmp_path], Display())
    (table,) = paper_tables(comparison)
    assert [bold_rows(table, 1), bold_rows(table, 2)] == bold
    assert bool(pareto_front(comparison.entries, comparison.axes)) == all(bold)
    assert any("different tasks" in warning for warning in warnings_of(comparison)) != all(bold)


@pytest.mark.parametrize(
    ("variant", "name", "label"), [("ow", "uowreg", "ow"), ("fscl", "contrastive", "fscl"), ("cpu", "uowreg", "uowreg")]
)
def test_a_baseline_alone_is_not_named_after_the_method_whose_code_it_shares(tmp_path, variant, name, label):
    write_run(tmp_path, variant, {"accuracy": 0.9}, name=name)
    assert [entry.label for entry in load_comparison([tmp_path], Display()).entries] == [label]
