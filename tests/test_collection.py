"""Parallel pytest workers refuse to start unless they all name the same tests in the same order."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def collect(root, hash_seed):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    env = {**os.environ, "PYTHONHASHSEED": hash_seed, "PYTEST_ADDOPTS": ""}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if "::" in line]


def test_the_names_of_tests_depend_on_neither_the_clock_nor_the_order_of_a_set(pytestconfig):
    # A collection takes seconds, so the two see different clocks.
    first, second = (collect(pytestconfig.rootpath, seed) for seed in "12")
    assert first and first == second
