"""Draws one of the papers' figures that need no training: sample engravings, or LabellessFace's margin coefficient."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.defaults import FIGURE_CONFIGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    defaults = ", ".join(f"{config} for {name}" for name, config in FIGURE_CONFIGS.items())
    add("name", choices=FIGURE_CONFIGS, help="which figure")
    add("--out", required=True, type=folder_or_file, metavar="FILE", help="a new .pdf, .svg or .png file")
    add("--config", metavar="FILE[:variant,…]", help=f"whose settings to show (default: {defaults})")
    parser.epilog = "Set any field of the config with --config.a.b=value."
    parser.set_defaults(overrides={})


def run(arguments: argparse.Namespace) -> int:
    from fairjax.config.loading import load_config
    from fairjax.jobs.figure import write_figure

    config = load_config(arguments.config or FIGURE_CONFIGS[arguments.name], arguments.overrides)
    caption = write_figure(arguments.name, config, arguments.out)
    print(f"Wrote {arguments.out}: {caption}")
    return 0
