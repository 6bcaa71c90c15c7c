"""Trains a model, evaluates it and writes a report. The same command resumes a run that was stopped."""

import argparse

from fairjax.commands.arguments import folder_or_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, metavar="FILE[:variant,…]", help="a file, or a shipped config's name"
    )
    parser.add_argument("--workdir", required=True, type=folder_or_file, metavar="DIR", help="the run's folder")
    several = parser.add_argument_group("several hosts", "Start the same command on each, with its own --host-index.")
    several.add_argument("--hosts", type=int, metavar="N", help="how many processes train together")
    several.add_argument("--host-index", type=int, default=0, metavar="I", help="which of them this is, from 0")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="where all reach host 0")
    parser.epilog = "Set any field of the config with --config.a.b=value."
    parser.set_defaults(overrides={})


def run(arguments: argparse.Namespace) -> int:
    from fairjax.comparison.side_by_side import side_by_side
    from fairjax.config.loading import load_config
    from fairjax.jobs.train import train

    config = load_config(arguments.config, arguments.overrides)
    cluster = {"host_count": arguments.hosts, "host_index": arguments.host_index, "coordinator": arguments.coordinator}
    folder = train(config, arguments.workdir, **cluster).folder
    if arguments.host_index == 0:
        print(f"{side_by_side([folder.path])}\n\nReport: {folder.report}")
    return 0
