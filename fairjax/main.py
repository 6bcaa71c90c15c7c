"""The command line: flags to one command."""

import argparse
import errno
import gc
import importlib
import io
import logging
import os
import shlex
import sys
from collections.abc import Sequence

from fairjax import allocator
from fairjax.errors import InputError, Interrupted, RunError, check_choice, exit_status, is_out_of_memory

# Each verb is a module of `fairjax.commands` with `add_arguments(parser)` and `run(arguments) -> status`.
# Its job is the module of the same name in `fairjax.jobs`.
VERBS = {
    "train": "train, evaluate and report; resumes a run (the default verb)",
    "eval": "score a run, an ONNX file or a PyTorch checkpoint on a data set",
    "embed": "write a model's embeddings of a data set",
    "detect": "find the five landmarks of the face in each photograph",
    "export": "write a run's model as ONNX",
    "pack": "align, resize and pack a data set for fast training",
    "audit": "accuracy and fairness of anyone's scores or embeddings",
    "probe": "how well a target and a bias can be read from any model or file of features",
    "compare": "runs or audits side by side, with intervals on the differences",
    "sweep": "a resumable grid of runs, then compare",
    "figure": "draw sample engravings, or the margin coefficient of LabellessFace",
    "debias": "repair a model from its embeddings, with no group labels: fit, apply, export",
    "demo": "both methods beside their baselines, with no download",
}
OVERRIDE_PREFIX = "--config."
_TRAINING_REMEDY = (
    "Check that nothing else is using the device. To train with less, use more devices or train.shard_classes=true, "
    "or, in a new --workdir, a lower train.batch_size or model.dtype=bfloat16."
)
# Idle threads sleep, where by default they spin. OpenBLAS's first wait 2²⁰ cycles, which spans a loop of products.
_THREAD_SETTINGS = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "20"}
_INPUT_REMEDY = "Close other programs, use a machine with more memory, or give it fewer images or pairs."


def _split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=value` and `--config.a.b value` out of the words."""
    rest, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith(OVERRIDE_PREFIX):
            rest.append(word)
            continue
        field, equals, value = word.removeprefix(OVERRIDE_PREFIX).partition("=")
        if not equals:
            value = next(remaining, "--")
            if value.startswith("--"):
                raise InputError(f"{word} needs a value: write {word}=VALUE.")
        overrides[field] = value
    return rest, overrides


def _verb_of(words: Sequence[str]) -> str:
    return words[0] if words and not words[0].startswith("-") else "train"


def _load_job(verb: str) -> None:
    """Imports a verb's job and its libraries, with settings that hold for the whole process."""
    for name, value in _THREAD_SETTINGS.items():
        os.environ.setdefault(name, value)
    # Modules live until the exit, so the collector need not walk them: as they load, during the job, or at the exit.
    gc.disable()
    if verb in ("train", "demo"):
        allocator.keep_freed_memory()  # It must come before JAX.
    importlib.import_module(f"fairjax.jobs.{verb}")
    gc.freeze()
    gc.enable()


def _dispatch(words: list[str], *, owns_process: bool) -> int:
    if not words or words[0] in ("-h", "--help"):
        print("usage: fairjax --config=NAME[:variant,…] --workdir=DIR [--config.a.b=value …]")
        print("       fairjax VERB --help\n")
        print("\n".join(f"  {verb:9}{job}" for verb, job in VERBS.items()))
        return 0 if words else 2
    verb = _verb_of(words)
    words = words[1:] if words[0] == verb else words
    check_choice("The verb", verb, VERBS)
    command = importlib.import_module(f"fairjax.commands.{verb}")
    parser = argparse.ArgumentParser(prog=f"fairjax {verb}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    parser.set_defaults(command_line=shlex.join(["fairjax", verb, *words]))
    arguments = argparse.Namespace()
    if parser.get_default("overrides") is not None:
        words, arguments.overrides = _split_overrides(words)
    parser.parse_args(words, arguments)
    if owns_process:
        _load_job(verb)
    return command.run(arguments)


def _explained(error: BaseException, verb: str) -> BaseException | None:
    """Returns the error as the user should see it, or None for a fault of ours, which keeps its traceback."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return RunError(f"{error}. Make room, then run the same command again.")
    if isinstance(error, InputError | RunError | Interrupted | KeyboardInterrupt):
        return error
    if str(error) == "Could not determine home directory.":  # pathlib's message for an unknown ~name.
        return InputError("a path begins with ~name, and there is no such user. Did you mean ~/name?")
    if is_out_of_memory(error):
        detail = str(error).partition("\n")[0] or type(error).__name__
        remedy = _TRAINING_REMEDY if verb in ("train", "sweep", "demo") else _INPUT_REMEDY
        return RunError(f"memory ran out ({detail}). {remedy}")
    return error if isinstance(error, OSError) else None


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the letters of a group's name.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    logger = logging.getLogger("fairjax")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False  # A library may have given the root logger a handler, which would print each line twice.
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words, owns_process=argv is None)
    except (Exception, KeyboardInterrupt) as error:
        failure = _explained(error, _verb_of(words))
        if failure is None:
            raise
        print(f"fairjax: {str(failure) or 'interrupted.'}", file=sys.stderr)
        return exit_status(failure)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


if __name__ == "__main__":
    sys.exit(main())
