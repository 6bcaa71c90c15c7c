"""Writes a model's embeddings of a data set as an .npz file, which `audit` and `probe` read. It resumes stopped work.

A run of uowreg_features takes an .npz file or a table as --data.
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from fairjax.commands.arguments import folder_or_file, listed
from fairjax.commands.model_arguments import add_model_and_data_arguments, open_model, open_request
from fairjax.errors import InputError

if TYPE_CHECKING:
    from fairjax.models.embedder import Embedder

_logger = logging.getLogger(__name__)
_IMAGE_FLAGS = ("groups", "crop", "landmarks", "detect", "detector", "face", "flip", "shard")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N − 1, such as 0/8")
    return int(index), int(count)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data_arguments(parser)
    add = parser.add_argument
    add("--out", required=True, type=folder_or_file, metavar="FILE.npz", help="a new file")
    add("--flip", action="store_true", help="add each mirror image's embedding, as `eval` does")
    add("--shard", type=_shard, metavar="I/N", help="embed only part I of N, from 0; `audit` takes all the parts")
    add("--features", type=listed, default=[], metavar="A,B*", help="a table's columns, if not named as the run's")


def _rows(model: "Embedder", arguments: argparse.Namespace) -> str:
    from fairjax.jobs.embed import embed_rows

    if given := [f"--{flag}" for flag in _IMAGE_FLAGS if getattr(arguments, flag)]:
        raise InputError(f"{arguments.model} takes rows of features, not images. Leave out {', '.join(given)}.")
    features = embed_rows(model, Path(arguments.data).expanduser(), arguments.out, arguments.features)
    for doubt in (features.rows.reading | features.left_out()).doubts:
        _logger.warning(doubt)
    return f"{len(features.values):,} of {len(features.causes):,} rows"


def _images(model: "Embedder", arguments: argparse.Namespace) -> str:
    from fairjax.jobs.embed import embed_images
    from fairjax.labels.attributes import AttributeRules

    if arguments.features:
        raise InputError(f"{arguments.model} takes images, not rows of features. Leave out --features.")
    rules = AttributeRules(scores=arguments.attribute_scores)
    request = open_request(arguments, flip=arguments.flip, rules=rules, shard=arguments.shard)
    embeddings = embed_images(model, request, arguments.out)
    for doubt in embeddings.provenance.doubts:
        _logger.warning(doubt)
    part = f" ({embeddings.provenance.shard})" if arguments.shard else ""
    return f"{len(embeddings.values):,} of {len(embeddings.causes):,} images{part}"


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.images import RowFrame
    from fairjax.data.pipeline.threads import limited_threads

    with limited_threads(arguments.threads):
        model = open_model(arguments, allow_rows=True)
        embedded = _rows(model, arguments) if isinstance(model.frame, RowFrame) else _images(model, arguments)
    print(f"Wrote the embeddings of {embedded} to {arguments.out}")
    return 0
