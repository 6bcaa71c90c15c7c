"""Trains a grid of runs over config fields, variants and seeds, then compares them. The same command resumes it."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.compare import add_display_arguments, display_of, print_comparison
from fairjax.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, metavar="FILE[:variant,…]", help="a file, or a shipped config's name")
    add("--workdir", required=True, type=folder_or_file, metavar="DIR", help="for the runs and their comparison")
    add(
        "--over",
        action="append",
        default=[],
        metavar="FIELD=A,B",
        help="an axis of the grid; repeatable. FIELD may be `variant`, where `default` adds none and a+b adds two",
    )
    add("--seeds", type=int, default=1, metavar="N", help="how many seeds of each (default: 1)")
    add("--dry-run", action="store_true", help="check the configs and list the runs, but train nothing")
    add_display_arguments(parser)
    parser.epilog = "Set a field for every run with --config.a.b=value."
    parser.set_defaults(overrides={})


def run(arguments: argparse.Namespace) -> int:
    import jax

    from fairjax.comparison.grid import expand_grid
    from fairjax.jobs.sweep import plan, sweep
    from fairjax.outputs.folder import OutputFolder

    jax.config.update("jax_platforms", "cpu")  # Otherwise the checks could take the GPU memory that the runs need.
    folder, display = OutputFolder(arguments.workdir), display_of(arguments)
    cells = expand_grid(arguments.config, arguments.overrides, arguments.over, arguments.seeds)
    if arguments.dry_run:
        for planned in plan(cells, folder):
            print(f"{planned} (finished)" if planned.is_finished else planned)
        return 0
    comparison, failed = sweep(cells, folder, display, title=f"Sweep of {arguments.config}")
    print_comparison(comparison, folder)
    if failed:
        raise RunError(f"{failed} of {len(cells)} runs failed. The same command tries them again.")
    return 0
