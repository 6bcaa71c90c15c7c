"""Draws one of the papers' figures that need no training: sample engravings, or LabellessFace's margin coefficient."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.config.loading import load_config
from fairjax.jobs.figure import FIGURES, write_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    defaults = ", ".join(f"{subject.config} for {name}" for name, subject in FIGURES.items())
    add("name", choices=FIGURES, help="which figure")
    add("--out", required=True, type=folder_or_file, metavar="FILE", help="a new .pdf, .svg or .png file")
    add("--config", metavar="FILE[:variant,…]", help=f"whose settings to show (default: {defaults})")
    parser.epilog = "Set any field of the config with --config.a.b=value."
    parser.set_defaults(overrides={})


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config or FIGURES[arguments.name].config, arguments.overrides)
    caption = write_figure(arguments.name, config, arguments.out)
    print(f"Wrote {arguments.out}: {caption}")
    return 0
