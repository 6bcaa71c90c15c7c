"""Learns a small map that evens out a frozen model's false match rates, from its embeddings alone."""

import argparse
import dataclasses

from fairjax.commands import debias_export
from fairjax.commands.arguments import folder_or_file, listed, renaming, share
from fairjax.defaults import DEFAULT_FMR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def add_action(name: str, job: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=job, description=job, allow_abbrev=False)

    fit = add_action("fit", "check the repair on held-out identities, then fit it to everyone").add_argument
    apply = add_action("apply", "copy an embedding file, with its embeddings mapped").add_argument
    debias_export.add_arguments(add_action("export", "write the map as ONNX, alone or after a model"))
    fit("file", type=folder_or_file, metavar="FILE", help="embeddings and their people, as for `audit`")
    fit("more_parts", nargs="*", default=[], type=folder_or_file, metavar="PART", help="as for `audit`")
    fit("--groups", type=folder_or_file, metavar="TABLE", help="attributes by identity or by image path")
    fit("--out", required=True, type=folder_or_file, metavar="DIR", help="for map.npz, results.json and report.html")
    fit("--overwrite", action="store_true", help="replace another fit in DIR")
    fit("--group-by", type=listed, default=[], metavar="A,B", help="columns of groups for the report, not for the fit")
    fit("--fit-groups", metavar="NAME", help="a column of groups, maybe partly empty, for the fit and the report")
    fit("--holdout", type=share, default=0.3, metavar="SHARE", help="of the identities, for the trial (default: 0.3)")
    fit("--fmr", type=share, default=DEFAULT_FMR, help="the overall FMR at which to judge (default: 0.001)")
    fit("--seed", type=int, default=0, help="picks the held-out identities and any sample (default: 0)")
    fit("--people", type=folder_or_file, metavar="FILE", help="keep only these people, one a line")
    fit("--max-images", type=int, metavar="N", help="keep only the first N images of each person")
    apply("folder", type=folder_or_file, metavar="DIR", help="the --out of `fit`")
    apply("file", type=folder_or_file, metavar="FILE.npz", help="with the array `embeddings`")
    apply("--out", required=True, type=folder_or_file, metavar="FILE.npz", help="a new file")
    for add in (fit, apply):
        add("--columns", type=renaming, default={}, metavar="ROLE=NAME,…", help="the file's own name for each role")


def _fit(arguments: argparse.Namespace) -> None:
    from fairjax.jobs import debias
    from fairjax.outputs.folder import OutputFolder
    from fairjax.report.debias import trial_text

    folder = OutputFolder(arguments.out)
    names = [field.name for field in dataclasses.fields(debias.FitSettings)]
    settings = debias.FitSettings(**{name: getattr(arguments, name) for name in names})
    trial = debias.fit(arguments.file, folder, settings, arguments.more_parts, overwrite=arguments.overwrite)
    print(f"{trial_text(trial)}\n\nMap: {folder.map}\nReport: {folder.report}")


def _apply(arguments: argparse.Namespace) -> None:
    from fairjax.jobs import debias

    count = debias.apply(arguments.folder, arguments.file, arguments.out, arguments.columns)
    print(f"Wrote {count:,} embeddings to {arguments.out}. Compare them only with others of the same map.")


def run(arguments: argparse.Namespace) -> int:
    {"fit": _fit, "apply": _apply, "export": debias_export.run}[arguments.action](arguments)
    return 0
