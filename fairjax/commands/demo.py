"""Trains each method beside its baseline, on data that needs no download, and prints them side by side."""

import argparse
from pathlib import Path

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.compare import print_comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=folder_or_file, default=Path("runs/demo"), help="default: %(default)s")
    parser.add_argument("--smoke", action="store_true", help="only prove the wiring, in seconds")


def run(arguments: argparse.Namespace) -> int:
    from fairjax.jobs.demo import run_demo

    for outcome in run_demo(arguments.workdir, smoke=arguments.smoke):
        print(f"\n{outcome.study.title}.\n{outcome.study.introduction}\n")
        print_comparison(outcome.comparison, outcome.folder)
        print(f"The method's own: {outcome.comparison.entries[1].folders[0].report}\n")
        print("\n".join(outcome.findings), end="\n\n", flush=True)
    return 0
