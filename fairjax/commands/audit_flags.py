"""The flags that `audit` and `eval` share, and what both print."""

import argparse
import dataclasses
import functools
import logging
import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fairjax.commands.arguments import folder_or_file, listed, share
from fairjax.defaults import DEFAULT_REPORT_FMRS, PAIR_RULES, WHERE_SIGNS

if TYPE_CHECKING:
    from fairjax.jobs.audit_options import AuditOptions
    from fairjax.jobs.gate import Decision
    from fairjax.outputs.folder import OutputFolder

logger = logging.getLogger(__name__)
_CONDITION = re.compile(f"(.*?)({'|'.join(WHERE_SIGNS)})(.*)", re.DOTALL)


def _condition(text: str) -> tuple[str, str, str]:
    """Splits at the first sign, so `income=>50K` asks for the value >50K."""
    found = _CONDITION.fullmatch(text)
    if not (found and found[1].strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a condition such as split=test or 'when>=2026-12-01'")
    return found[1].strip(), found[2], found[3].strip()


def _limit(text: str, *, is_ceiling: bool) -> tuple[str, float, bool]:
    """Returns the fields of a `Limit`."""
    metric, _, bound = text.rpartition("=")
    if not metric or not math.isfinite(share(bound)):
        raise argparse.ArgumentTypeError(f"{text!r} is not METRIC=NUMBER, such as fmr_ratio=2")
    return metric, share(bound), is_ceiling


def add_limit_flags(
    parser: argparse.ArgumentParser, add: Callable[..., object], scope: str, examples: Mapping[str, str]
) -> None:
    """Adds --at-most and --at-least, which `compare` has too."""
    for flag, example in examples.items():
        kind = functools.partial(_limit, is_ceiling=flag == "--at-most")
        meaning = f"a limit {scope}, such as {example}; repeatable"
        add(flag, type=kind, action="append", dest="limits", default=[], metavar="METRIC=X", help=meaning)
    parser.epilog = "Exit status: 0 all limits are met, 2 bad input, 3 a limit fails, 4 too little evidence."


def add_audit_flags(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for each field of `AuditOptions` and of its `RowChoice`."""
    add = parser.add_argument_group("groups").add_argument
    add("--group-by", type=listed, default=[], metavar="A,B", help="columns of groups; several add intersections")
    add("--attributes", type=listed, default=[], metavar="A,B", help="yes/no columns, which may overlap, or `all`")
    add("--rule", choices=PAIR_RULES, default="both", help="which images of a pair must have a yes/no attribute")
    add("--reference", metavar="GROUP", help="also give each group's rates over this group's")
    declined_help = "the value of people who withheld an attribute: audited, but in no spread; repeatable"
    add("--declined", action="append", default=[], metavar="VALUE", help=declined_help)
    adjust_help = (
        "also give the rates if all groups had the same conditions: columns, or pose, face_size, sharpness, brightness"
    )
    add("--adjust", type=listed, default=[], metavar="A,B", help=adjust_help)
    add("--discover", action="store_true", help="audit by groups found in the embeddings, and write discovered.csv")
    add("--labelled-by", metavar="TEXT", help="who labelled the groups, for the report: self-reported, a model, …")

    add = parser.add_argument_group("evidence").add_argument
    where_help = "keep only those rows; also != and, for numbers and dates, <, <=, > and >=; repeatable"
    add("--where", type=_condition, action="append", default=[], metavar="COLUMN=VALUE", help=where_help)
    add("--people", type=folder_or_file, metavar="FILE", help="keep only these people, one a line")
    add("--max-images", type=int, metavar="N", help="keep only the first N images of each person")
    add("--set-name", metavar="NAME", help="lets `compare` pair audits of one set that has no identities")
    add("--independent-pairs", action="store_true", help="state that pairs with no identities share no people")
    add("--show-people", action="store_true", help="let the page name people")
    faces_help = "put the photographs of suspected label errors in the report; DIR holds the images' paths"
    add("--show-faces", type=folder_or_file, metavar="DIR", help=faces_help)

    add = parser.add_argument_group("operating point and gate").add_argument
    add("--fmr", type=share, help="fit the shared threshold to this overall FMR (default: 0.001)")
    each_help = "take the lowest threshold at which every group's FMR interval is within this"
    add("--fmr-each", type=share, metavar="FMR", help=each_help)
    add("--identification", action="store_true", help="audit 1:N search in place of verification")
    add("--fpir", type=share, help="for 1:N search, fit the threshold to this overall FPIR (default: 0.01)")
    add("--threshold", type=float, metavar="T", help="use this deployed threshold instead")
    add(
        "--report-fmrs",
        type=lambda text: [share(item) for item in listed(text)],
        default=DEFAULT_REPORT_FMRS,
        metavar="A,B",
        help="also report the FNMR at these FMRs (default: 0.01,0.001,0.0001)",
    )
    examples = {"--at-most": "fmr_ratio=2 or 'fnmr/*=0.05'", "--at-least": "'auc/*=0.99'"}
    add_limit_flags(parser, add, "for every attribute", examples)
    parser.set_defaults(command_line="")


def _without_people(arguments: argparse.Namespace) -> str:
    """Returns the command line without the values that --where gives for a column of people or images."""
    from fairjax.labels import roles
    from fairjax.labels.tables.cells import column_key

    stems = [*roles.PERSON, *roles.PERSON_OR_ROW, *roles.PERSON_OR_CLASS, *roles.PERSONAL_NAME, *roles.PATH]
    stems += roles.USER
    forms = ["{}", *(form for pair in roles.SIDES for form in pair)]
    named = [name for role, name in getattr(arguments, "columns", {}).items() if role.rstrip("12") in (*stems, "key")]
    private = {column_key(form.format(stem)) for stem in (*stems, *named) for form in forms}
    words = shlex.split(arguments.command_line)
    for position, word in enumerate(words):
        found = _CONDITION.fullmatch(word.removeprefix("--where="))
        if found and column_key(found[1]) in private and not found[1].startswith("--"):
            words[position] = f"{word.removesuffix(found[3])}…"
    return shlex.join(words)


def audit_options(arguments: argparse.Namespace) -> "AuditOptions":
    from fairjax.audit.gate.limits import Limit
    from fairjax.jobs.audit_options import AuditOptions
    from fairjax.labels.request import RowChoice

    choice = RowChoice(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(RowChoice)})
    flags: dict[str, Any] = vars(arguments) | {"choice": choice, "limits": [Limit(*each) for each in arguments.limits]}
    if choice.where and not (arguments.show_people or arguments.show_faces):
        flags["command_line"] = _without_people(arguments)
    return AuditOptions(**{field.name: flags[field.name] for field in dataclasses.fields(AuditOptions)})


def print_outcome(outcome: "Decision", out: "OutputFolder") -> int:
    """Prints the warnings and the report's first page, and returns the exit status."""
    from fairjax.report.output import brief_page
    from fairjax.report.tables import one_line

    for doubt in dict.fromkeys(outcome.results.doubts):
        logger.warning("%s", one_line(str(doubt)))
    print(brief_page(outcome.results, outcome.rulings), f"Report: {out.report}", sep="\n")
    return outcome.status
