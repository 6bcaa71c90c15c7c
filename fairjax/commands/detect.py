"""Finds a face in each photograph, and writes its five landmarks. The same command finishes stopped work."""

import argparse
import logging

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.photo_arguments import add_detector_flags

_logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a photograph, or a folder of them at any depth")
    parser.add_argument("--out", required=True, type=folder_or_file, metavar="FILE.csv", help="a new table")
    add_detector_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.failures import describe_failures
    from fairjax.data.pipeline.threads import limited_threads
    from fairjax.embedding.faces import open_detector
    from fairjax.jobs.detect import detect

    with limited_threads(arguments.threads):
        images, found = detect(arguments.path, open_detector(arguments.detector, arguments.face), arguments.out)
    for doubt in images.doubts:
        _logger.warning(doubt)
    chosen = found["cause"] == ""
    if not chosen.all():
        _logger.warning(describe_failures(found["cause"].tolist(), images.paths()))
    crowded = (chosen & (found["faces"] > 1)).sum()
    among = f", {crowded:,} of them with several faces," if crowded else ""
    print(f"Wrote the landmarks of {chosen.sum():,} of {len(images):,} images{among} to {arguments.out}")
    return 0
