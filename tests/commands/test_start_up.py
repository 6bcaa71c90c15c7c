"""What each command loads. Imports are most of the time that a small job takes."""

import subprocess
import sys

from fairjax.main import VERBS

RUN_AND_LIST_MODULES = """
import contextlib, shlex, sys
before = set(sys.modules)
from fairjax.main import main
for command in sys.argv[1:]:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            print(main(shlex.split(command)), end=" ", file=sys.__stdout__)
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


def test_threads_limits_a_library_that_the_job_loads_later():
    code = """
from fairjax.data.pipeline.threads import limited_threads
from threadpoolctl import threadpool_info
with limited_threads(1):
    import numpy
    print({pool["num_threads"] for pool in threadpool_info()})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{1}\n"
