"""Measures how well a target and a bias can be read from the features of a model or in a file."""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairjax.commands.arguments import folder_or_file, listed
from fairjax.commands.model_arguments import add_model_flags, model_flags, open_model, open_request
from fairjax.commands.photo_arguments import add_alignment_flags
from fairjax.defaults import ProbeNumbers
from fairjax.errors import InputError

if TYPE_CHECKING:
    from fairjax.jobs.probe_plan import ProbeOptions
    from fairjax.outputs.folder import OutputFolder
    from fairjax.outputs.results import Results

_logger = logging.getLogger(__name__)
_IMAGE_FLAGS = ("crop", "flip", "landmarks", "detect", "detector", "face")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL|FILE", help="a model, as for `embed`; or features, as an .npz file or a table")
    add("--out", required=True, type=folder_or_file, metavar="DIR", help="for the results and the report")
    add("--overwrite", action="store_true", help="replace another probe in DIR, reusing its embeddings if they fit")
    add("--bias", required=True, type=listed, action="extend", metavar="COLUMN,…", help="what should not be readable")
    add("--target", default="", metavar="COLUMN", help="what should be readable (default: only the bias is probed)")
    add("--groups", default="", metavar="TABLE", help="further columns, by identity or by path")
    add("--features", type=listed, default=[], metavar="COLUMN,…", help="a table's features, as in 'e[0-9]*'")

    add = parser.add_argument_group("probes").add_argument
    add("--split", choices=("test", "validation", "draw"), help="the split to score; draw ignores a `split` column")
    add("--split-by", metavar="COLUMN", help="who is who; empty if rows are independent (default: the identities)")
    add("--unbinned", type=listed, default=[], metavar="COLUMN,…", help="bias columns whose numbers are codes")
    for flag, metavar, meaning in [
        ("seed", "N", "draws the two halves"),
        ("bins", "N", "the quantile bins of a continuous bias"),
        ("max-rows", "N", "the most rows to fit on, and to score"),
        ("neighbours", "K", "of the k-NN probe"),
        ("inverse-penalty", "C", "of the linear probe"),
        ("map-points", "N", "in the report's t-SNE map"),
    ]:
        default = getattr(ProbeNumbers, flag.replace("-", "_"))
        add(f"--{flag}", type=type(default), default=default, metavar=metavar, help=f"{meaning} (default: {default})")

    add = parser.add_argument
    add("--data", default="", metavar="PATH", help="what the model embeds: images, or a file of features")
    add_model_flags(parser)
    add("--crop", type=float, metavar="SHARE", help="the central fraction of each image to keep (default: the model's)")
    add("--flip", action="store_true", help="add each mirror image's embedding, as `eval` does")
    add_alignment_flags(parser)


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name))


def _probe_model(arguments: argparse.Namespace, out: "OutputFolder", options: "ProbeOptions") -> "Results":
    from fairjax.data.images import RowFrame
    from fairjax.jobs.probe_model import probe_model, probe_model_of_rows

    model, overwrite = open_model(arguments, allow_rows=True), arguments.overwrite
    data = folder_or_file(arguments.data)
    title = f"Probe of {folder_or_file(arguments.model).resolve().name} on {data.resolve().name}"
    if isinstance(model.frame, RowFrame):
        if flags := _given(arguments, _IMAGE_FLAGS):
            raise InputError(f"{arguments.model} takes rows of features, not images. Leave out {flags}.")
        return probe_model_of_rows(
            model, data, arguments.groups, arguments.features, out, options, title=title, overwrite=overwrite
        )
    if arguments.features:
        raise InputError("--features names the columns of a table of features, so it does not go with images.")
    request = open_request(arguments, flip=arguments.flip)
    return probe_model(model, request, out, options, title=title, overwrite=overwrite)


def _probe_file(arguments: argparse.Namespace, out: "OutputFolder", options: "ProbeOptions") -> "Results":
    from fairjax.jobs.probe import probe_file

    if flags := _given(arguments, [*model_flags(arguments), *_IMAGE_FLAGS]):
        raise InputError(f"Only a model takes {flags}. If {arguments.model} is one, add --data=PATH.")
    file = folder_or_file(arguments.model)
    return probe_file(file, arguments.groups, arguments.features, out, options, overwrite=arguments.overwrite)


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.pipeline.threads import limited_threads
    from fairjax.jobs.probe_plan import ProbeOptions
    from fairjax.outputs.folder import OutputFolder
    from fairjax.report.output import brief_page
    from fairjax.report.tables import one_line

    options = ProbeOptions(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(ProbeOptions)})
    out = OutputFolder(arguments.out)
    with limited_threads(arguments.threads):
        results = _probe_model(arguments, out, options) if arguments.data else _probe_file(arguments, out, options)
    for warning in results.warnings:
        _logger.warning("%s", one_line(warning))
    print(brief_page(results), f"Report: {out.report}", sep="\n")
    return 0
