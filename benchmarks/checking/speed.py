"""The benchmarks whose figures depend on the device. Each fails by itself if its sides disagree."""

from typing import Any

from checking.processes import BENCHMARKS, Processes

_SMALL_STEP = ["--dtype=float32", "--image-size=16", "--classes=100", "--batch-size=8", "--rounds=2"]
# Each part's script with its flags, and the flags that make it small. Max-autotune would not fit in the check's time.
_PARTS = {
    "speed/train_step_eager": (["train_step.py", "--peers=eager"], _SMALL_STEP),
    "speed/regularizer": (["regularizer.py"], ["--rounds=2"]),
    "speed/favoritism": (["favoritism.py"], ["--seconds=1", "--tiny"]),
    "speed/input_pipeline": (["input_pipeline.py"], ["--records=600", "--batch-size=8", "--rounds=1"]),
    "speed/train_step_compiled": (["train_step.py", "--peers=graphed"], _SMALL_STEP),
}
NAMES = list(_PARTS)


def measure(processes: Processes, name: str, *, gpu: bool, devices: int) -> dict[str, Any]:
    (script, *flags), small = _PARTS[name]
    if not gpu:
        flags += small
    if script == "train_step.py":
        flags.append(f"--devices={devices}")
    figures = processes.figures(name, [str(BENCHMARKS / script), *flags])
    targets = figures.pop("targets", {})
    if gpu and targets:  # They are set for the full size.
        figures["targets"] = targets
        figures["targets_met"] = all(figures["ratios"][peer] >= target for peer, target in targets.items())
    return figures


def summary(figures: dict[str, Any]) -> str:
    if figures["ratio"] is None:
        return "timed alone, as there is no PyTorch"
    line = f"{figures['ratio']:.2f} times the speed of its peer"
    if "targets" in figures:
        line += f"; the target of {max(figures['targets'].values())} is {'met' if figures['targets_met'] else 'MISSED'}"
    return line
