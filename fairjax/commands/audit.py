"""Measures the accuracy and fairness of anyone's scores or embeddings, with 95% intervals, and writes a report."""

import argparse
import dataclasses
import functools
from typing import TYPE_CHECKING

from fairjax.commands.arguments import folder_or_file, renaming
from fairjax.commands.audit_flags import add_audit_flags, audit_options, print_outcome
from fairjax.defaults import PERIODS

if TYPE_CHECKING:
    from fairjax.labels.request import InputRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    file = functools.partial(add, type=folder_or_file, metavar="FILE")
    file("file", nargs="?", help="a table of scores, a production log, or embeddings as .npz, .npy or a table")
    file("more_parts", nargs="*", default=[], metavar="PART", help="if FILE is a part of `embed --shard`, the others")
    file("--genuine", help="in place of FILE: genuine scores, one a line")
    file("--impostor", help="in place of FILE: impostor scores, one a line")
    file("--impostor-counts", help="in place of --impostor: line k, from 0, counts the pairs that score k")
    file("--identity", help="the person in each row of the embeddings, one a line")
    file("--groups", metavar="TABLE", help="attributes by identity or by image path")
    file("--pairs", help="the pairs of embeddings to compare, by their paths (default: all)")
    add("--columns", type=renaming, default={}, metavar="ROLE=NAME,…", help="each role's column, by name or position")
    add("--scores", choices=("similarities", "distances"), help="what the scores are (default: detected)")
    add("--log", action="store_true", help="FILE is a production log: attempts, with no truth (default: detected)")
    add("--over-time", metavar="COLUMN", help="also give each group's rates by period of this column of times")
    add("--period", choices=PERIODS, help="for --over-time (default: the shortest of which there are at most 45)")
    add = parser.add_argument
    add("--out", required=True, type=folder_or_file, metavar="DIR", help="for the results and the report")
    add("--overwrite", action="store_true", help="replace another audit in DIR")
    add_audit_flags(parser)


def input_request(arguments: argparse.Namespace) -> "InputRequest":
    from fairjax.labels.request import InputRequest

    return InputRequest(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(InputRequest)})


def run(arguments: argparse.Namespace) -> int:
    from fairjax.jobs.audit import audit
    from fairjax.outputs.folder import OutputFolder

    out = OutputFolder(arguments.out)
    outcome = audit(input_request(arguments), out, audit_options(arguments), overwrite=arguments.overwrite)
    return print_outcome(outcome, out)
