import html
import json
import re

import numpy as np
import pytest
from scipy import stats

import fairjax
from fairjax.audit import audit_embeddings, audit_scores
from fairjax.errors import InputError
from fairjax.main import main


def people(count, seed=0, size=16):
    rng, identity = np.random.default_rng(seed), np.repeat(np.arange(count), 3)
    group = np.array(["a", "b"])[identity % 2]
    centres = rng.normal(size=(count, 16)) + 0.5 * (np.arange(count) % 2)[:, None]
    return (centres[identity] + rng.normal(0, 0.4, (len(identity), 16)))[:, :size], identity, {"group": group}


def pairs():
    rng = np.random.default_rng(0)
    same, group = np.arange(4000) < 1000, np.array(["a", "b"])[np.arange(4000) % 2]
    return rng.normal(np.where(same, 4, 0.5 * (group == "b"))), same, group


def audit_pairs(scores, same, group, **options):
    return audit_scores(scores, same, None, {"group": group}, independent_pairs=True, report_fmrs=(), **options)


def highest_end(results):
    return max(fmr.interval[1] for fmr in results.by_group["fmr"].values())


def test_the_threshold_is_the_lowest_that_keeps_every_interval_within_the_limit():
    chosen = audit_embeddings(*people(80), fmr_each=0.01)
    threshold = chosen.metrics["threshold"]
    assert highest_end(chosen) <= 0.01
    assert highest_end(audit_embeddings(*people(80), threshold=threshold - 2e-6)) > 0.01
    assert chosen.sections["fmr_each"]["set_by"] == "b"
    assert fairjax.gate(chosen, at_most={"fmr/*": 0.01}).passed
    pooled = audit_embeddings(*people(80), fmr=0.01).metrics
    assert chosen.details.choice.at_pooled["b"] == (pooled["fmr/b"], pooled["fnmr/b"])
    assert chosen.notes["fmr_each"]["fnmr_cost"]["b"]["value"] == pytest.approx(
        chosen.metrics["fnmr/b"] - pooled["fnmr/b"]
    )


def test_the_cost_of_independent_pairs_has_about_the_binomial_interval():
    cost = audit_pairs(*pairs(), fmr_each=0.01).sections["fmr_each"]["fnmr_cost"][""]
    exact = stats.binomtest(round(1000 * cost["value"]), 1000).proportion_ci()
    assert cost["value"] > 0.01
    assert cost["interval"] == pytest.approx(list(exact), rel=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_printed_threshold_refuses_the_scores_tied_below_it(sign):
    scores, same, group = pairs()
    scores = sign * scores.round()
    chosen = audit_pairs(scores, same, group, fmr_each=0.05, distances=sign < 0)
    printed = float(f"{chosen.metrics['threshold']:.6g}")
    assert printed == sign * 2.00001
    assert highest_end(audit_pairs(scores, same, group, threshold=printed, distances=sign < 0)) <= 0.05


def test_too_few_people_are_refused_with_about_the_number_that_would_do():
    with pytest.raises(InputError, match=r"a needs about \d+ more people than its 20; b needs") as refusal:
        audit_embeddings(*people(40), fmr_each=0.001)
    needed = 20 + int(re.search(r"a needs about (\d+)", str(refusal.value))[1])
    assert highest_end(audit_embeddings(*people(2 * needed), fmr_each=0.001)) <= 0.001
    with pytest.raises(InputError, match="a needs about"):
        audit_embeddings(*people(int(1.5 * needed)), fmr_each=0.001)


def test_a_group_with_no_impostors_is_refused():
    scores, same, group = pairs()
    with pytest.raises(InputError, match="c has no impostor pairs"):
        audit_pairs(scores, same, np.where(np.arange(4000) < 50, "c", group), fmr_each=0.05)


@pytest.mark.parametrize("other", [{"fmr": 0.01}, {"threshold": 0.0}])
def test_it_takes_no_other_operating_point(other):
    with pytest.raises(InputError, match="cannot go with"):
        audit_embeddings(*people(10), fmr_each=0.01, **other)


def test_missing_impostors_could_raise_the_threshold_and_so_the_fnmr():
    scores, same, group = pairs()
    scores[-80:] = np.nan
    chosen = audit_pairs(scores, same, group, fmr_each=0.05)
    just_over = {"fnmr": chosen.overall["fnmr"].interval[1] + 0.001}
    assert fairjax.gate(chosen, at_most={"fmr/*": 0.05}).status == 4
    assert fairjax.gate(chosen, at_most=just_over).status == 4
    assert fairjax.gate(chosen, at_most={"fnmr": 0.4}).passed
    completed = audit_pairs(np.nan_to_num(scores, nan=9), same, group, fmr_each=0.05)
    assert completed.metrics["threshold"] <= chosen.details.choice.worst_case


def test_people_who_may_be_a_group_of_their_own_stop_every_pass_at_the_threshold():
    embeddings, identity, attributes = people(80)
    attributes["group"][identity < 6] = ""
    assert fairjax.gate(audit_embeddings(embeddings, identity, attributes, fmr=0.01), at_most={"fnmr": 0.9}).passed
    chosen = audit_embeddings(embeddings, identity, attributes, fmr_each=0.01)
    assert fairjax.gate(chosen, at_most={"fnmr": 0.9}).status == 4
    assert fairjax.gate(chosen, at_most={"eer": 0.3}).passed
    assert "does not show that every group's false match rate is within 1%" in html.unescape(chosen._repr_html_())
    assert "does not show" not in audit_embeddings(*people(80), fmr_each=0.01)._repr_html_()


def test_models_are_compared_each_at_its_own_threshold(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)
    for name, size in (("whole", 16), ("half", 8)):
        embeddings, identity, attributes = people(80, size=size)
        np.savez(name, embeddings=embeddings, identity=identity, **attributes)
        assert main(["audit", f"{name}.npz", "--fmr-each=1%", f"--out={name}"]) == 0
    assert "It is set by" in " ".join(capsys.readouterr().out.split())
    assert json.loads((tmp_path / "half/results.json").read_text())["fmr_each"]["limit"] == 0.01
    compared, whole = fairjax.compare(["half", "whole"]), json.loads((tmp_path / "whole/results.json").read_text())
    assert compared.comparison.metrics == ["fnmr", "fnmr/a", "fnmr/b"]
    assert f"For whole, at {whole['metrics']['threshold']:.6g}, it is" in compared.findings[0]
    assert "whole is better than half beyond noise in fnmr" in compared.findings[2]
    embeddings, identity, attributes = people(80)
    for unlike in ({"attributes": attributes, "fmr": 0.01}, {"fmr_each": 0.01}):
        other = audit_embeddings(embeddings, identity, **unlike)
        assert "operating points differ" in " ".join(fairjax.compare({"a": "whole", "b": other}).warnings)


@pytest.mark.parametrize("option", ["fmr", "fmr_each"])
def test_the_plot_marks_the_threshold_on_both_rates(option):
    chosen = audit_embeddings(*people(80), **{option: 0.01})
    (figure,) = [figure for name, figure in chosen.figures().items() if name.startswith("thresholds")]
    assert [axes.get_ylabel() for axes in figure.axes] == ["FMR (%)", "FNMR (%)"]
    assert [axes.lines[2].get_xdata()[0] for axes in figure.axes] == [chosen.metrics["threshold"]] * 2
