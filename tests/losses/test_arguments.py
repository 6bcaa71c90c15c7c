"""What all losses have in common: they refuse arrays that do not fit."""

import functools

import jax
import numpy as np
import pytest

from fairjax import losses
from fairjax.losses import contrastive
from fairjax.losses.end import end_regularizers
from fairjax.losses.quality_margins import adaface_loss

COSINES, LABELS, VIEWS = np.zeros((4, 5)), np.arange(4), np.ones((4, 2, 3))


@pytest.mark.parametrize(
    ("loss", "arguments", "culprit"),
    [
        (losses.fair_margin_loss, (COSINES, LABELS, np.ones(4)), "coefficients"),
        (losses.fair_margin_loss, (COSINES, LABELS, np.ones(6)), "coefficients"),
        (losses.fair_margin_loss, (COSINES, LABELS[:1], np.ones(5)), "labels"),
        (losses.fair_margin_loss, (COSINES, np.eye(4, 5, dtype=int), np.ones(5)), "labels"),
        (losses.fair_margin_loss, (COSINES, LABELS + 0.5, np.ones(5)), "labels"),
        (lambda *x: losses.cosface_loss(*x[:2], scale=1, margin=x[2]), (COSINES, LABELS, np.ones((4, 1))), "margin"),
        (lambda *x: adaface_loss(*x, scale=1, margin=0.4), (COSINES, LABELS, np.ones(1)), "quality"),
        (losses.class_cosines, (np.ones((4, 3)), np.ones((3, 5))), "centres"),
        (losses.favoritism, (np.ones(5), np.ones(4, bool)), "seen"),
        (losses.alignment, (VIEWS[:, 0],), "z"),
        (contrastive.fscl_loss, (VIEWS, LABELS, LABELS[:2]), "group"),
        (end_regularizers, (VIEWS[:, 0], LABELS[:1], LABELS), "label"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_also_under_jit(loss, arguments, culprit):
    for call in (loss, jax.jit(loss)):
        with pytest.raises(ValueError, match=f"needs {culprit} as"):
            call(*arguments)


def test_favoritism_is_the_function_and_its_module_still_imports():
    from fairjax.losses.favoritism import favoritism, margin_coefficients

    assert losses.favoritism is favoritism and losses.margin_coefficients is margin_coefficients
    np.testing.assert_allclose(losses.favoritism([0.9, 0.3]), [0.3, -0.3], atol=1e-6)


def test_group_ids_may_be_floats_only_if_they_are_whole():
    regularize = functools.partial(losses.uow_regularizer, np.eye(4, 8), discrepancy=losses.SphereMMD(8, 0.5), alpha=0)
    compiled = jax.jit(regularize)
    assert compiled(np.array([7.0, 7, 2, 2])) == pytest.approx(compiled(np.array([7, 7, 2, 2])))
    for groups in (np.array([0.1, 0.2, 0.3, 0.4]), np.array([np.nan, np.nan, 1, 1])):
        assert np.isnan(compiled(groups))
        with pytest.raises(ValueError, match="whole numbers"):
            regularize(groups)


def test_a_label_out_of_range_gives_nan():
    found = jax.jit(losses.fair_margin_loss)(COSINES, np.array([0, -1, 5, 4]), np.ones(5))
    assert np.isnan(found).tolist() == [False, True, True, False]
