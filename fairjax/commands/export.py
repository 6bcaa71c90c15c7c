"""Writes a run's backbone as one ONNX file. A model of images is fed as insightface's are."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.model_arguments import add_model_flags, open_model
from fairjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run's folder, or a PyTorch or safetensors checkpoint")
    add_model_flags(parser)
    parser.add_argument("--out", required=True, type=folder_or_file, metavar="FILE.onnx", help="a new file")
    parser.add_argument("--size", type=int, help="take images of this side, and crop and resize them in the graph")


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.images import RowFrame
    from fairjax.jobs.export import export_model, export_rows

    model = open_model(arguments, allow_rows=True)
    if not isinstance(model.frame, RowFrame):
        exported, cosine = export_model(model, arguments.out, size=arguments.size)
        takes = exported.takes
    elif arguments.size is None:
        takes, cosine = f"[batch, {model.frame.channels}], unscaled features", export_rows(model, arguments.out)
    else:
        raise InputError(f"{arguments.model} takes rows of features, not images. Leave out --size.")
    print(f"Wrote {arguments.out}: {takes}. Lowest cosine: {cosine:.6f}")
    return 0
