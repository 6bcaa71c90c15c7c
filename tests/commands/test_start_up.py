"""What each command loads. Imports are most of the time that a small job takes."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from fairjax.main import VERBS

RUN_AND_LIST_MODULES = """
import contextlib, shlex, sys
before = set(sys.modules)
from fairjax.main import main
for command in sys.argv[1:]:
    sys.argv[1:] = shlex.split(command)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            print(main(), end=" ", file=sys.__stdout__)
    except SystemExit as stop:
        print(stop.code, end=" ")
print("\\n", *(set(sys.modules) - before))
"""


def run_afresh(*commands):
    """Returns the exit statuses of the commands, and the modules that they load in a new interpreter."""
    done = subprocess.run([sys.executable, "-c", RUN_AND_LIST_MODULES, *commands], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    statuses, modules = done.stdout.splitlines()
    return [int(status) for status in statuses.split()], set(modules.split())


def test_help_and_a_mistyped_flag_load_only_the_standard_library():
    helps = [f"{verb} --help" for verb in (*VERBS, "debias fit", "debias apply", "debias export")]
    mistakes = [f"{verb} --mistyped" for verb in VERBS]
    mistakes += ["audit a.csv --out=out --where=a=b --at-most=eer=0.1 --mistyped"]
    statuses, modules = run_afresh(*helps, *mistakes)
    assert statuses == [0] * len(helps) + [2] * len(mistakes)
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"fairjax"}


def test_each_verb_has_a_job_of_its_name():
    assert [verb for verb in VERBS if not importlib.util.find_spec(f"fairjax.jobs.{verb}")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "unused"),
    [("probe --bias=group --map-points=0", set()), ("audit", {"scipy.stats", "sklearn"})],
)
def test_a_file_of_embeddings_loads_no_library_that_it_does_not_use(tmp_path, command, unused):
    identity = np.arange(120) // 3
    embeddings = np.random.default_rng(0).normal(size=(120, 8)) + np.eye(8)[identity % 8]
    np.savez(tmp_path / "e.npz", embeddings=embeddings, identity=identity, group=np.array(["a", "b"])[identity % 2])
    statuses, modules = run_afresh(f"{command} '{tmp_path}/e.npz' --out='{tmp_path}/out'")
    assert statuses == [0]
    assert not modules & {"jax", "grain", *unused}


@pytest.mark.parametrize("words", [["--config=absent", "--workdir=run"], ["demo", "--smoke"]])
def test_training_tunes_the_allocator_before_it_loads_jax(words):
    code = """
import sys
from fairjax import allocator, main
allocator.keep_freed_memory = lambda: sys.exit(f"JAX is loaded: {'jax' in sys.modules}")
main.main()
"""
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.stderr == "JAX is loaded: False\n"


def test_threads_limits_a_library_that_the_job_loads_later():
    code = """
from fairjax.data.pipeline.threads import limited_threads
from threadpoolctl import threadpool_info
with limited_threads(1):
    import numpy
    print({pool["num_threads"] for pool in threadpool_info()})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{1}\n"
