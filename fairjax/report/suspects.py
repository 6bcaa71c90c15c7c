"""Suspected label errors and duplicates: what they do to the rates, and on request their names and faces."""

import collections
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from fairjax.audit.verification.findings import GroupFindings, VerificationFindings
from fairjax.audit.verification.suspects import ExtremePair, Suspects
from fairjax.data.images import decode
from fairjax.errors import InputError, format_names
from fairjax.files import without_folders
from fairjax.report.numbers import UNDEFINED, number, percent
from fairjax.report.page import Block, Section
from fairjax.report.plots import Plot, panels, plot_label
from fairjax.report.tables import DisplayTable

_SHOWN_OF_EACH = 6
_THUMBNAIL = 128


def _without(group: GroupFindings, kind: str, suspects: Suspects) -> str:
    """Returns the FMR or the FNMR, and what it would be without the suspected pairs."""
    rate = group.rates[kind]
    rest = suspects.rate_without(rate, group.label, genuine=kind == "fnmr") if rate else None
    return UNDEFINED if rate is None or rest is None else f"{percent(rate.value)} → {percent(rest)}"


def suspects_summary(findings: VerificationFindings) -> list[str]:
    """Returns a sentence, if any pair is suspected."""
    suspects, everyone = findings.suspects, findings.overall
    if suspects is None or not suspects.suspected:
        return []
    listed = suspects.suspected
    more = f", as may {suspects.unlisted:,} more" if suspects.unlisted else ""
    return [
        f"{len(listed):,} of the pairs in suspects.csv may be mislabelled or duplicates{more}. Without the "
        f"{len(listed):,}: EER {percent(everyone.comparable['eer'].value)} → {percent(suspects.eer_without)}, "
        f"FMR {_without(everyone, 'fmr', suspects)}, FNMR {_without(everyone, 'fnmr', suspects)}."
    ]


def _most_suspect(suspects: Suspects) -> list[ExtremePair]:
    """Returns the first few of each suspicion, with one pair for each person or two people."""
    by_suspicion: dict[str, dict[object, ExtremePair]] = collections.defaultdict(dict)
    for pair in suspects.suspected:
        by_suspicion[pair.suspicion].setdefault(frozenset(filter(None, pair.identities)) or pair.images, pair)
    return [pair for pairs in by_suspicion.values() for pair in list(pairs.values())[:_SHOWN_OF_EACH]]


def check_faces(findings: VerificationFindings, folder: Path) -> None:
    """Refuses a folder that lacks a photograph that the page is to show."""
    for pair in _most_suspect(findings.suspects) if findings.suspects else []:
        if absent := [folder / name for name in pair.images if not (folder / name).is_file()]:
            raise InputError(f"--show-faces: there is no image {absent[0]}. The input must have paths below {folder}.")


def _faces_plot(pairs: list[ExtremePair], folder: Path) -> Plot:
    def thumbnail(name: str) -> np.ndarray:
        return np.asarray(ImageOps.pad(decode(folder / name).convert("RGB"), (_THUMBNAIL, _THUMBNAIL), color="white"))

    pictures = [np.hstack([thumbnail(name) for name in pair.images]) for pair in pairs]

    def draw(figure: Figure) -> None:
        for axes, pair, picture in zip(panels(figure, len(pairs), 3), pairs, pictures, strict=True):
            axes.imshow(picture, interpolation="none")
            names = " | ".join(plot_label(name, 20) for name in dict.fromkeys(pair.identities))
            axes.set_title(f"{names}\n{number(pair.score)}: {pair.suspicion}?", fontsize=8)
            axes.axis("off")

    size = 2.5 * min(len(pairs), 3), 1.65 * -(-len(pairs) // 3)
    return Plot("suspects", "The photographs of the pairs above.", draw, size)


def _named_suspects(suspects: Suspects, faces: Path | None) -> list[Block]:
    shown = _most_suspect(suspects)
    rows = [
        [pair.suspicion.capitalize(), number(pair.score)]
        + [
            f"{name}\n{without_folders(image)}".strip()
            for name, image in zip(pair.identities, pair.images, strict=True)
        ]
        for pair in shown
    ]
    blocks: list[Block] = [DisplayTable("The most suspect pairs", ["Suspicion", "Score", "First", "Second"], rows)]
    if faces:
        blocks.append(_faces_plot(shown, faces))
    if people := [f"{name} ({count})" for name, count in suspects.people.items()]:
        blocks.append(f"People in several suspected pairs: {format_names(people)}.")
    return blocks


def _effect_table(findings: VerificationFindings, suspects: Suspects) -> DisplayTable:
    listed = suspects.suspected
    touched = {label for pair in listed for label in pair.groups}
    groups = [group for family in findings.families[:1] for group in family.groups if group.label in touched]
    rows = [
        [group.label or "Everyone", _without(group, "fmr", suspects), _without(group, "fnmr", suspects)]
        for group in (*groups, findings.overall)
    ]
    caption = f"With and without the {len(listed):,} suspected pairs, at the shared threshold"
    return DisplayTable(caption, ["Group", "FMR", "FNMR"], rows)


def _identity_tables(findings: VerificationFindings) -> list[DisplayTable]:
    matches = [[name, f"{count:,}"] for name, count in findings.most_false_matches]
    misses = [[name, f"{count:,}", f"{pairs:,}"] for name, count, pairs in findings.most_false_non_matches]
    tables = [
        DisplayTable("Most often taken for someone else", ["Identity", "False matches"], matches),
        DisplayTable("Most often not recognised", ["Identity", "False non-matches", "Genuine pairs"], misses),
    ]
    return [table for table in tables if table.rows]


def people_sections(findings: VerificationFindings, *, show_people: bool, faces: Path | None) -> list[Section]:
    """Returns the only sections that can name anyone, which they do with `show_people`."""
    sections, suspects = [], findings.suspects
    if suspects and suspects.suspected:
        text = (
            "A pair is suspected if it scores like an ordinary pair of the other kind, or like one photograph twice. "
            "It may also be a true error, as with twins or a covered face, so look before you relabel. Every figure "
            "here includes these pairs. suspects.csv lists the most extreme ones, and --show-people names them here."
        )
        named = _named_suspects(suspects, faces) if show_people else []
        blocks = [text, *named, _effect_table(findings, suspects)]
        sections.append(Section("Suspected label errors and duplicates", blocks))
    if show_people and (tables := _identity_tables(findings)):
        sections.append(Section("Identities with the most errors", tables, folded=True))
    return sections
