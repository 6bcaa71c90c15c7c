"""`fairjax debias export`."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.model_arguments import add_model_flags, model_flags, open_model
from fairjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_or_file, metavar="DIR", help="the --out of `fit`")
    parser.add_argument("--out", required=True, type=folder_or_file, metavar="FILE.onnx", help="a new file")
    parser.add_argument("--model", help="the run, checkpoint or ONNX file whose embeddings the map was fitted to")
    add_model_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairjax.jobs.debias import open_map
    from fairjax.jobs.debias_export import export_map
    from fairjax.report.debias import threshold_text

    given = model_flags(arguments)
    if given and arguments.model is None:
        raise InputError(f"Flags such as --{min(given)} describe a --model. Name it, or leave them out.")
    fitted = open_map(arguments.folder)
    takes = export_map(fitted, arguments.out, None if arguments.model is None else open_model(arguments))
    print(f"Wrote {arguments.out}: from {takes} to mapped embeddings [batch, {fitted.size}] of length 1.")
    print(threshold_text(fitted))
