"""Losses as pure JAX functions, for any training loop. They compute in float32 and check their arguments' shapes."""

from fairjax.losses.arrays import inner_products, unit
from fairjax.losses.contrastive import fscl_dagger_loss, fscl_loss, fscl_plus_loss, simclr_loss, supcon_loss
from fairjax.losses.discrepancies import GaussianMMD, SphereKL, SphereMMD, sigreg

# The function hides the module of its name, which `from fairjax.losses.favoritism import …` still finds.
from fairjax.losses.favoritism import favoritism, margin_coefficients
from fairjax.losses.margins import arcface_loss, class_cosines, fair_margin_loss, margin_cross_entropy, true_class
from fairjax.losses.penalty_margins import cosface_loss
from fairjax.losses.uow import alignment, matched_gap, uow_regularizer

__all__ = [
    "GaussianMMD",
    "SphereKL",
    "SphereMMD",
    "alignment",
    "arcface_loss",
    "class_cosines",
    "cosface_loss",
    "fair_margin_loss",
    "favoritism",
    "fscl_dagger_loss",
    "fscl_loss",
    "fscl_plus_loss",
    "inner_products",
    "margin_coefficients",
    "margin_cross_entropy",
    "matched_gap",
    "sigreg",
    "simclr_loss",
    "supcon_loss",
    "true_class",
    "unit",
    "uow_regularizer",
]
