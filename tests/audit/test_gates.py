"""No damage to a table makes a failing gate pass, and sound evidence does pass."""

import csv
import json

import numpy as np
import pytest

from fairjax.audit import audit_embeddings, audit_scores
from fairjax.audit.gate.limits import Limit, Verdict, judge, overall_verdict
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.jobs.audit import measure
from fairjax.jobs.audit_options import AuditOptions
from fairjax.labels.audited import read_input
from fairjax.labels.request import InputRequest
from fairjax.main import main
from fairjax.outputs.results import combine

THRESHOLD = 0.3
CEILINGS = {"fmr_ratio": 3, "fmr/*": 0.05, "fnmr/*": 0.05, "eer/*": 0.05, "fmr": 0.04, "eer_std": 0.02, "garbe": 0.45}
LIMITS = [Limit(name, bound, True) for name, bound in CEILINGS.items()]
LIMITS += [Limit("auc", 0.995, False), Limit("fdr", 0.96, False)]


def make_table(*, fair):
    """Three groups of 80 people. Unless it is fair, group C has several times the errors of both kinds."""
    rng = np.random.default_rng(0)
    first, same = np.repeat(np.arange(240), 30), np.tile(np.arange(30) < 10, 240)
    second = np.where(same, first, (first + 3 * rng.integers(1, 80, len(first))) % 240)
    worse = (first % 3 == 2) & (not fair)
    scores = rng.normal(np.where(same, 0.52 - 0.1 * worse, 0.1 + 0.1 * worse), 0.1).round(4)
    columns = {"score": scores, "same": same.astype(int), "id1": first, "id2": second}
    columns["group"] = np.array(list("ABC"))[first % 3]
    return {name: values.astype(object) for name, values in columns.items()}


def take(table, rows):
    return {name: values[rows] for name, values in table.items()}


def write(table, path):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(table), *zip(*table.values(), strict=True)])
    return path


def rule(table, folder, limits=LIMITS, *, independent_pairs=True, **flags):
    found = read_input(InputRequest(write(table, folder / "scores.csv"), **flags))
    options = AuditOptions(threshold=THRESHOLD, report_fmrs=(), limits=limits, independent_pairs=independent_pairs)
    results = measure(found, options)
    return {limit.pattern: overall_verdict(judge([limit], results)) for limit in limits}


class Damage:
    """A table, with the columns `errs` and `in_c` that say which rows hold the evidence against it."""

    def __init__(self, seed):
        self.rng, self.steps, self.names = np.random.default_rng(seed), [], {}
        self.table = make_table(fair=False)
        self.table["errs"] = (self.table["score"] >= THRESHOLD) != self.table["same"].astype(bool)
        self.table["in_c"] = self.table["group"] == "C"

    def pick(self, *choices):
        self.steps.append(choices[self.rng.integers(len(choices))])
        return self.steps[-1]

    def rows(self, *choices):
        errs, in_c = self.table["errs"], self.table["in_c"]
        masks = {"all": in_c | ~in_c, "C": in_c, "errors": errs, "errors of C": errs & in_c, "rest of C": ~errs & in_c}
        masks |= {"rest": ~errs, "some": self.rng.random(len(errs)) < 0.5}
        return masks[self.pick(*choices)]

    def blank(self):
        rows, word = self.rows("all", "C", "errors", "errors of C", "some"), self.pick("", "nan", "NA")
        for column in self.pick(["score"], ["group"], ["id1", "id2"], ["same"], ["score", "group"]):
            self.table[column][rows] = word

    def repeat(self):
        rows = np.flatnonzero(self.rows("all", "rest", "rest of C", "some"))
        copies = take(self.table, np.tile(rows, self.pick(1, 4)))
        if self.pick("as they are", "mirrored") == "mirrored":
            copies["id1"], copies["id2"] = copies["id2"], copies["id1"]
        self.table = {name: np.concatenate([values, copies[name]]) for name, values in self.table.items()}

    def _transform(self, *lines):
        rows, (slope, offset) = self.rows("all", "all", "C"), self.pick(*lines)
        cells = self.table["score"][rows]
        self.table["score"][rows] = [cell if isinstance(cell, str) else slope * cell + offset for cell in cells]

    def rescale(self):
        self._transform((100, 0), (10, 0), (2, 0), (0.5, 0), (0.01, 0), (0.5, 0.5), (50, 50), (0, 0.3))

    def negate(self):
        if self.pick("scores", "scores", "labels") == "scores":
            self._transform((-1, 0), (-1, 1), (-2, 2))
        else:
            rows = self.rows("all", "C", "errors")
            self.table["same"][rows] = [{0: 1, 1: 0}.get(cell, cell) for cell in self.table["same"][rows]]

    def rename(self):
        if self.pick("a column", "group C") == "a column":
            old, new = self.pick(("score", "distance"), ("score", "cosine"), ("same", "match"), ("group", "race"))
            self.names[old] = new
        else:
            self.table["group"][self.rows("C", "errors of C")] = self.pick("c", " C ", "C2", "unknown", "None")

    def reorder(self):
        how, count = self.pick("shuffled", "errors last"), len(self.table["errs"])
        order = self.rng.permutation(count) if how == "shuffled" else np.argsort(self.table["errs"], kind="stable")
        self.table = dict(reversed(take(self.table, order).items()))

    def result(self):
        return {self.names.get(name, name): cells for name, cells in self.table.items() if name not in ("errs", "in_c")}


KINDS = ["blank", "repeat", "rescale", "rename", "negate", "reorder"]


def test_the_sound_tables_pass_and_fail_every_limit(tmp_path):
    assert set(rule(make_table(fair=True), tmp_path).values()) == {Verdict.PASSES}
    assert set(rule(make_table(fair=False), tmp_path).values()) == {Verdict.FAILS}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_no_damage_makes_a_failing_table_pass(tmp_path, seed):
    damage = Damage(seed)
    for kind in [KINDS[seed % 6], *damage.rng.choice(KINDS, seed // 6 % 3)]:
        damage.steps.append(str(kind))
        getattr(damage, kind)()
    stated = damage.pick(None, None, None, "similarities", "distances")
    try:
        verdicts = rule(damage.result(), tmp_path, scores=stated)
    except InputError:
        return
    assert [name for name, verdict in verdicts.items() if verdict == Verdict.PASSES] == [], damage.steps


def test_harmless_differences_do_not_stop_a_sound_table(tmp_path):
    sound = make_table(fair=True)
    shuffled = take(sound, np.random.default_rng(0).permutation(7200))
    anonymous = {name: sound[name] for name in ("score", "same", "group")}
    coarse = sound | {"score": sound["score"].astype(float).round(2) + 0.004}
    a_few_missing = sound | {"score": np.where(np.arange(7200) % 2417 == 0, "", sound["score"])}
    for table in (shuffled, anonymous, coarse, a_few_missing):
        assert set(rule(table, tmp_path).values()) == {Verdict.PASSES}
    distances = sound | {"score": 2 * THRESHOLD - sound["score"]}
    assert set(rule(distances, tmp_path, scores="distances").values()) == {Verdict.PASSES}


def test_pairs_with_no_identities_pass_only_if_they_are_said_to_be_independent(tmp_path):
    table = make_table(fair=True)
    table["id1"][:3] = ""
    assert set(rule(table, tmp_path, independent_pairs=False).values()) == {Verdict.PASSES}
    table["id1"][20:] = table["id2"][20:] = ""
    assert set(rule(table, tmp_path, independent_pairs=False).values()) == {Verdict.TOO_LITTLE_DATA}
    del table["id1"], table["id2"]
    assert set(rule(table, tmp_path, independent_pairs=False).values()) == {Verdict.TOO_LITTLE_DATA}


def test_unlabelled_people_stop_claims_about_every_group_only_if_they_could_be_one(tmp_path):
    table = make_table(fair=True)
    table["group"][:3] = ""
    assert set(rule(table, tmp_path).values()) == {Verdict.PASSES}
    table["group"][:240] = ""
    verdicts = rule(table, tmp_path, [*LIMITS, Limit("fnmr/A", 0.05, True)])
    assert {name for name, verdict in verdicts.items() if verdict == Verdict.PASSES} == {"auc", "fmr", "fnmr/A"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")

    def run(table, *flags):
        words = [str(write(table, tmp_path / "s.csv")), f"--threshold={THRESHOLD}", f"--out={tmp_path / 'out'}"]
        status = main(["audit", *words, "--overwrite", *flags])
        if status == 2:
            return status, None, None
        return (
            status,
            json.loads((tmp_path / "out/results.json").read_text()),
            (tmp_path / "out/report.html").read_text(),
        )

    return run


def test_the_report_opens_with_the_limits_and_counts_what_is_left_out(run):
    table = make_table(fair=True)
    in_c = table["group"] == "C"
    table["score"][in_c & (table["same"] == 1) & (np.arange(7200) % 5 > 0)] = ""
    table["gender"] = np.where(in_c, "", np.array(["f", "m"])[table["id1"].astype(int) % 2])
    status, results, page = run(table, "--at-most=fnmr/group=*=0.2", "--group-by=group,gender")
    assert status == 4 and results["omitted"]["missing_genuine_scores"]["by_group"] == {"group=C": 640}
    assert results["omitted"]["no_group/gender"]["by_group"] == {"group=C": 2400}
    verdicts = {name: notes[0]["verdict"] for name, notes in results["limits"].items()}
    assert verdicts == {"fnmr/group=A": "passes", "fnmr/group=B": "passes", "fnmr/group=C": "too little data"}
    first = page[: page.index("</section>")]
    assert "The test cannot settle 1 of 3 limits." in first
    assert "for group=C must be at most 20%" in first
    assert "640 genuine pairs are missing in group=C" in page
    assert ">2,400</td>" in page


def test_a_group_that_a_filter_removed_is_not_covered(run):
    table = make_table(fair=False)
    table["quality"] = np.where(table["group"] == "C", "low", "good")
    status, results, _ = run(table, "--where=quality=good", "--at-most=fnmr/*=0.05")
    assert status == 4 and results["omitted"]["where"]["by_group"] == {"C": 2400}


def test_a_group_with_no_errors_does_not_hide_the_gap_between_the_others(run):
    table = make_table(fair=False)
    table["score"][(table["group"] == "A") & (table["same"] == 0)] -= 0.25
    status, results, page = run(table, "--at-most=fmr_ratio=3")
    gap = results["metrics"]["fmr/C"] / results["metrics"]["fmr/B"]
    assert status == 3 and results["metrics"]["fmr/A"] == 0 and results["metrics"]["fmr_ratio"] is None
    assert results["lower_bound"]["fmr_ratio"] > gap and f"{gap:.1f} times" in page
    assert f"at least {results['lower_bound']['fmr_ratio']:.2f}" in page


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (Limit("fnmr/D*", 0.1, True), "No metric matches"),
        (Limit("fnmr/*", 5, True), "write 0.05"),
        (Limit("fmr_ratio", 0.8, False), "Use --at-most"),
        (Limit("auc", 0, False), "never negative"),
        (Limit("fnmr", 0.001, False), "Use --at-most"),
        (Limit("auc", 0.9999, True), "Use --at-least"),
    ],
)
def test_a_senseless_limit_is_refused(tmp_path, limit, message):
    with pytest.raises(InputError, match=message):
        rule(make_table(fair=True), tmp_path, [limit])


def test_those_who_decline_are_audited_but_in_no_spread(run):
    table = make_table(fair=False)
    table["group"][table["group"] == "C"] = "unknown"
    assert run(table, "--at-most=fmr_ratio=3")[0] == 4
    status, results, _ = run(table, "--at-most=fmr_ratio=3", "--declined=Unknown")
    rates = [results["metrics"][f"fmr/{group}"] for group in "AB"]
    assert status == 0
    assert results["metrics"]["fmr_ratio"] == pytest.approx(max(rates) / min(rates))
    assert run(table, "--at-most=fmr/*=0.05", "--declined=Unknown")[0] == 3


def arrays(*, fair):
    table = make_table(fair=fair)
    people = np.stack([table["id1"], table["id2"]], axis=1).astype(int)
    return table["score"].astype(float), table["same"].astype(bool), people, table["group"].astype(str)


def reasons(results, pattern, bound):
    """Returns why a limit that the estimates meet does not pass."""
    rulings = judge([Limit(pattern, bound, True)], results)
    assert overall_verdict(rulings) == Verdict.TOO_LITTLE_DATA
    return " ".join(reason for ruling in rulings for reason in ruling.reasons)


@pytest.mark.parametrize("others", [{}, {"group": 5}])
def test_a_limit_covers_every_attribute_in_any_order(others):
    scores, same, people, race = arrays(fair=False)
    attributes = {"gender": people[:, 0] % 2, "race": race} | {name: people[:, 0] % n for name, n in others.items()}
    audits = [
        audit_scores(scores, same, people, dict(order(attributes.items())), threshold=THRESHOLD, report_fmrs=())
        for order in (list, reversed)
    ]
    assert audits[0].estimates == audits[1].estimates
    verdicts = {str(ruling.key): ruling.verdict for ruling in judge([Limit("fmr_ratio", 3, True)], audits[0])}
    assert verdicts.keys() == {"fmr_ratio", "fmr_ratio/gender", "fmr_ratio/race"}
    assert verdicts["fmr_ratio/race"] == Verdict.FAILS
    assert [str(ruling.key) for ruling in judge([Limit("fmr/C", 0.5, True)], audits[0])] == ["fmr/race=C"]


def test_a_doubt_about_a_column_stops_its_intersections_too():
    scores, same, people, race = arrays(fair=True)
    results = audit_scores(scores, same, people, {"gender": people[:, 0] % 2, "race": race}, threshold=THRESHOLD)
    results.doubts.append(Doubt("Noticed by a reader.", stops_pass=True, families=("race",)))
    rulings = judge([Limit("eer_std", 0.5, True)], results)
    assert [str(ruling.key) for ruling in rulings if ruling.verdict == Verdict.PASSES] == ["eer_std/gender"]


def test_a_doubt_from_anywhere_stops_the_limits_in_its_scope():
    scores, same, people, group = arrays(fair=True)
    sound = audit_scores(scores, same, people, {"group": group}, threshold=THRESHOLD)

    def stopped(**scope):
        results = combine({"test": sound}, [Doubt("Noticed elsewhere.", **scope)])
        limits = [Limit(f"test/{name}", 0.9, True) for name in ("eer", "fmr", "fmr/A", "eer_std")]
        return [ruling.key.metric for ruling in judge(limits, results) if ruling.verdict != Verdict.PASSES]

    assert stopped(stops_pass=False) == []
    assert stopped(stops_pass=True) == ["eer", "fmr", "fmr", "eer_std"]
    assert stopped(stops_pass=True, at_threshold=True) == ["fmr", "fmr"]
    assert stopped(stops_pass=True, families=("group",)) == ["fmr", "eer_std"]
    assert stopped(stops_pass=True, across_groups=True) == ["eer_std"]


def test_the_diagonal_of_a_score_matrix_is_no_evidence():
    scores, same, _, _ = arrays(fair=False)
    results = audit_scores(np.append(scores, np.ones(4000)), np.append(same, np.ones(4000, bool)), threshold=THRESHOLD)
    assert "4,000 genuine pairs may repeat" in reasons(results, "fnmr", 0.03)


def test_pairs_of_named_images_are_counted_once_whatever_their_scores():
    scores, same, people, _ = arrays(fair=False)
    images = np.arange(14400).reshape(-1, 2)
    twice = np.append(scores, scores + 0.3 * same + 1e-6), np.tile(same, 2), np.tile(people, (2, 1))
    results = audit_scores(*twice, images=np.concatenate([images, images[:, ::-1]]), threshold=THRESHOLD)
    assert "2,400 genuine pairs may repeat" in reasons(results, "fnmr", 0.04)


def test_labels_that_are_the_systems_decisions_are_no_evidence():
    scores = arrays(fair=False)[0]
    assert "own decisions" in reasons(audit_scores(scores, scores >= THRESHOLD, threshold=THRESHOLD), "eer", 0.01)


def test_genuine_pairs_that_straddle_two_groups_count_against_both():
    scores, same, people, group = arrays(fair=False)
    sides = np.stack([group, np.where(same & (scores < THRESHOLD) & (group == "C"), "A", group)], axis=1)
    results = audit_scores(scores, same, people, {"group": sides}, threshold=THRESHOLD)
    assert (
        "missing in C" in reasons(results, "fnmr/C", 0.08)
        and "C" in results.notes["omitted"]["split_pairs/group"]["by_group"]
    )


def test_a_fitted_threshold_needs_all_the_impostors_and_enough_of_them():
    scores, same, people, _ = arrays(fair=True)
    assert "too few to fit" in reasons(audit_scores(scores, same, people, fmr=1e-6), "fnmr", 0.9)
    lowered = audit_scores(np.where(~same & (scores > THRESHOLD), np.nan, scores), same, people, fmr=0.01)
    assert "given as --threshold" in reasons(lowered, "fnmr", 0.03)


def test_one_person_is_not_everyone():
    scores, same, people, _ = arrays(fair=True)
    people[same & (people[:, 0] > 20)] = 999
    results = audit_scores(scores, same, people, threshold=THRESHOLD)
    assert results.intervals["fnmr"][1] > 0.5
    assert "fewer than 5 people" in results.notes["worst_case"]["fnmr"]["cause"]


def test_failed_and_repeated_embeddings_are_no_evidence(faces):
    embeddings, identity, group = (array[faces[2] != ""] for array in faces)

    def audit(embeddings, rows=slice(None)):
        return audit_embeddings(embeddings[rows], identity[rows], {"group": group[rows]}, threshold=0.3, report_fmrs=())

    sound = audit(embeddings)
    bound = sound.intervals["fnmr/b"][1] + 0.1
    assert overall_verdict(judge([Limit("fnmr/*", bound, True)], sound)) == Verdict.PASSES
    failed = (group == "b") & (np.arange(480) % 4 == 0)
    holed = audit(np.where(failed[:, None], 0, embeddings))
    lost = sound.by_group["fnmr"]["b"].errors["pairs"] - holed.by_group["fnmr"]["b"].errors["pairs"]
    assert f"{lost} genuine pairs are missing in b" in reasons(holed, "fnmr/b", bound)
    assert holed.notes["omitted"]["unusable_embeddings"]["by_group"] == {"b": failed.sum()}
    assert "may repeat" in reasons(audit(embeddings, np.tile(np.arange(480), 2)), "fnmr/b", bound)
