"""The user's own faces: some people are held out, and all pairs of their images are the test."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from fairjax.data.experiment import Data
from fairjax.data.experiments.evaluation_sets import UNNAMED, gallery_task, open_test_set
from fairjax.data.experiments.face_training import FaceSettings, face_data
from fairjax.data.experiments.holdout import hold_out
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError, check_range
from fairjax.settings import from_config


def _further_tests(settings: FaceSettings, paths: Sequence[str], groups: str) -> dict[str, VerificationTask]:
    tests: dict[str, VerificationTask] = {}
    for path in paths:
        name, task = open_test_set(path, settings.frame, groups=groups, rules=settings.rules, field="data.test_path")
        name = Path(path).expanduser().resolve().name if name == UNNAMED else name
        if name in (*tests, "heldout", "validation"):
            raise InputError(f"The metrics of {path} would be named {name!r}, which is taken. Rename it.")
        tests[name] = task
    return tests


def build(config: ConfigDict) -> Data:
    data, settings = config.data, from_config(FaceSettings, config, "data")
    check_range("data.heldout", data.heldout, at_least=0, below=1)
    check_range("data.max_heldout_images", data.max_heldout_images, at_least=4)
    if not (data.heldout or data.test_path):
        raise InputError("data.heldout is 0, so there is nothing to test on. Raise it, or set data.test_path.")
    # The groups table describes the held-out people or, if there are none, the further test sets.
    tests = _further_tests(settings, data.test_path, groups="" if data.heldout else settings.groups)
    people = settings.open_people()
    if data.heldout:
        several = (people.counts > 1).sum()
        if len(people.names) < 4 or several < 2:
            raise InputError(
                f"{settings.path} holds {len(people.names)} people, {several} of them with several images. "
                "At least four are needed: two to train on, and two with several images each to test on."
            )
        people, held = hold_out(people, share=data.heldout, max_images=data.max_heldout_images, seed=data.split_seed)
        task = gallery_task(settings.path, held.gallery(), settings.frame, groups=settings.groups, rules=settings.rules)
        tests = {"heldout": task} | tests
    return face_data(settings, people, tests, batch_size=config.train.batch_size, seed=config.seed)
