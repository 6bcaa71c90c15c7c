"""The commands that are timed."""

import dataclasses

from fairjax.main import VERBS


@dataclasses.dataclass(frozen=True)
class Command:
    """One row.

    Attributes:
        line: what follows `fairjax`. A field in braces is one of the `inputs`, or else `out` or `detector`.
        sizes: a small one, the usual one, and ten times that. A row with no input of any size has (0,).
        plain: a function of `plain`, and its arguments.
        power: the job grows as the size to this power.
    """

    line: str
    sizes: tuple[int, ...] = (0,)
    plain: str = ""
    power: int = 1


def _audit(name: str, sizes: tuple[int, ...]) -> Command:
    peer, power = ("audit_scores", 1) if "scores" in name else ("all_pairs", 2)
    return Command(f"audit {{{name}}} --out={{out}}", sizes, f"{peer} {{{name}}}", power)


SCORES, EMBEDDINGS = (2000, 100_000, 1_000_000), (400, 2000, 20_000)
FEATURES, IMAGES = (500, 2000, 20_000), (40, 100, 1000)
_FEATURES_CONFIG = "--config=uowreg_features --config.data.bias=gender --config.data.target=topic"

COMMANDS = {f"{verb} --help": Command(f"{verb} --help") for verb in VERBS} | {
    "audit scores": _audit("scores", (2000, 500_000, 5_000_000)),
    "audit scores, 100 groups": _audit("scores_of_100_groups", (10_000, 100_000, 1_000_000)),
    "audit scores, image paths": _audit("scores_of_paths", SCORES),
    "audit scores, no people": _audit("scores_of_nobody", SCORES),
    "audit scores, 45 columns": _audit("wide_scores", SCORES),
    "audit log": Command("audit {log} --threshold=0.4 --over-time=timestamp --out={out}", SCORES, "read_table {log}"),
    "audit embeddings": _audit("embeddings", (400, 10_000, 100_000)),
    "audit embeddings, 100 groups": _audit("embeddings_of_100_groups", (1600, 2000, 20_000)),
    "audit embeddings, 20 people": _audit("embeddings_of_20_people", EMBEDDINGS),
    "audit embeddings, most alone": _audit("single_embeddings", EMBEDDINGS),
    "audit search": Command("audit {embeddings} --identification --out={out}", EMBEDDINGS, power=2),
    "compare": Command("compare {audits}/old {audits}/new --out={out}", SCORES),
    "debias fit": Command("debias fit {embeddings} --out={out}", (500, 1000, 10_000), power=2),
    "debias apply": Command(
        "debias apply {map} {embeddings} --out={out}.npz", (400, 10_000, 100_000), "copy_arrays {embeddings} {out}"
    ),
    "debias export": Command("debias export {map} --out={out}.onnx"),
    "probe": Command("probe {features} --target=topic --bias=gender --out={out}", FEATURES, "probe {features}", 2),
    "train": Command(f"train {_FEATURES_CONFIG} --config.data.path={{features}} --workdir={{out}}", FEATURES, power=2),
    "train faces": Command("--config=labellessface_folder:smoke --config.data.path={faces} --workdir={out}", IMAGES),
    "sweep": Command(f"sweep {_FEATURES_CONFIG} --config.data.path={{features}} --seeds=2 --workdir={{out}}", (500,)),
    "embed table": Command(
        "embed {feature_run} --data={features} --out={out}.npz", (500, 5000, 50_000), "read_table {features}"
    ),
    "embed faces": Command("embed {model} --data={faces} --threads=1 --out={out}.npz", IMAGES, "embed {model} {faces}"),
    "eval": Command(
        "eval {model} --data={faces} --groups={people} --no-flip --threads=1 --out={out}",
        IMAGES,
        "embed {model} {faces}",
    ),
    "detect": Command("detect {photos} --detector={detector} --threads=1 --out={out}.csv", (10, 20, 200)),
    "pack": Command("pack {photos} --threads=1 --out={out}", IMAGES, "resize {photos} {out}"),
    "export": Command("export {face_run} --out={out}.onnx"),
    "figure": Command("figure engravings --out={out}.png"),
    "demo": Command("demo --smoke --workdir={out}"),
}
