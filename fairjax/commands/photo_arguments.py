"""The flags for a pass over photographs: how their faces are found, and with how many threads."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.defaults import FACE_RULES


def add_detector_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--detector", type=folder_or_file, metavar="FILE.onnx", help="a YuNet (default: download its publisher's)")
    add("--face", choices=FACE_RULES, help="which of several faces to take; `only` takes none (default: central)")
    add("--threads", type=int, metavar="N", help="the CPU threads to use (default: all)")


def add_alignment_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--landmarks", default="", metavar="FILE", help="five points for each image, to align it by")
    add("--detect", action="store_true", help="find and align the faces; --detector and --face imply it")
    add_detector_flags(parser)
    add("--max-unreadable", type=float, default=0.01, metavar="SHARE", help="the fraction that may fail (default 0.01)")
