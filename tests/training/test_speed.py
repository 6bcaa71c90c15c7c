import json
import os
import time
import types

import pytest

from fairjax.training.speed import WARM_UP_STEPS, Speed, Stopwatch
from tests import tiny


def test_only_waits_that_leave_the_devices_idle_count(monkeypatch, tmp_path):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def batches():
        while True:
            clock[0] += 1
            yield

    stopwatch = Stopwatch(speed := Speed(), tmp_path, 0)
    for idle in [True] * WARM_UP_STEPS + [True, False]:
        running = types.SimpleNamespace(is_ready=lambda idle=idle: idle, block_until_ready=lambda: None)
        stopwatch.begin_step(batches(), running)
        clock[0] += 3
        stopwatch.end_step(running, pausing=False)
    assert speed.describe(batch_size=100) == "25 images/s, with 12.5% of the time spent waiting for input"


@pytest.mark.parametrize("steps_between_pauses", [1, 2, 8])
def test_each_step_is_timed_once_however_often_the_run_pauses(monkeypatch, tmp_path, steps_between_pauses):
    clock = [0.0]  # Step n is done at n seconds.
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def result(step):
        return types.SimpleNamespace(is_ready=bool, block_until_ready=lambda: clock.__setitem__(0, max(clock[0], step)))

    stopwatch = Stopwatch(speed := Speed(), tmp_path, 0)
    for step in range(1, 9):
        stopwatch.begin_step(iter([None]), result(step - 1))
        result(step - 1).block_until_ready()  # The loop reads the log a step late.
        stopwatch.end_step(result(step), pausing=(pausing := step % steps_between_pauses == 0))
        if pausing:
            result(step).block_until_ready()
    assert speed.seconds == speed.steps == 8 - WARM_UP_STEPS


@pytest.mark.slow
def test_a_run_reports_its_speed_writes_a_trace_and_keeps_what_it_compiled(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    fields = {"train__profile_steps": 2, "model__name": "tests.tiny:plain_backbone"}
    with tiny.start("labellessface_demo:smoke", tmp_path / "run", env=env, **fields) as process:
        assert "waiting for input" in process.communicate()[1]
    speed = json.loads((tmp_path / "run" / "speed.json").read_text())
    assert speed["timed_steps"] == 18 - WARM_UP_STEPS and 0 <= speed["input_wait_share"] <= 1
    assert list((tmp_path / "run" / "profile").rglob("*.xplane.pb"))
    assert list((tmp_path / "cache" / "fairjax" / "compiled").glob("*step*"))
