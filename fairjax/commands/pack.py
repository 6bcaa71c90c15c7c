"""Aligns, resizes and packs a set of faces once, for fast training. The same command finishes a stopped pack."""

import argparse
import logging
from pathlib import Path

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.photo_arguments import add_alignment_flags

_logger = logging.getLogger("fairjax")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", type=Path, help="folders of people, RecordIO, or another pack")
    parser.add_argument("--out", required=True, type=folder_or_file, metavar="DIR", help="the pack's folder")
    parser.add_argument("--size", type=int, default=112, help="the side of the packed images (default 112)")
    parser.add_argument("--crop", type=float, default=1.0, metavar="SHARE", help="the central share to keep")
    parser.add_argument("--lossless", action="store_true", help="store PNG instead of JPEG of quality 95")
    add_alignment_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.images import Frame
    from fairjax.data.pipeline.threads import limited_threads
    from fairjax.embedding.faces import open_landmarks
    from fairjax.jobs.pack import pack
    from fairjax.outputs.folder import OutputFolder

    out, frame = OutputFolder(arguments.out), Frame(arguments.size, crop=arguments.crop)
    options = {name: getattr(arguments, name) for name in ("lossless", "max_unreadable")}
    try:
        with limited_threads(arguments.threads):
            packed = pack(
                arguments.path,
                out,
                frame,
                landmarks=open_landmarks(arguments.landmarks, arguments.detect, arguments.detector, arguments.face),
                **options,
            )
    except KeyboardInterrupt:
        _logger.info("Stopped, with the finished shards kept. The same command goes on from there.")
        return 130
    for doubt in packed.doubts:
        _logger.warning(doubt)
    if packed.faceless:
        _logger.warning(f"{packed.faceless:,} images have no usable face or no landmarks. The pack lists them as lost.")
    total = packed.images + packed.unreadable + packed.faceless
    print(f"Packed {packed.images:,} of {total:,} images into {out}. Train on it with --config.data.path={out}")
    return 0
