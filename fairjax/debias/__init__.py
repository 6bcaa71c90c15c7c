"""Repairs a frozen model from its embeddings."""

from fairjax.debias.faircal import FairCal, fit_faircal
from fairjax.debias.fitting import fit_map
from fairjax.debias.map import DebiasMap

__all__ = ["DebiasMap", "FairCal", "fit_faircal", "fit_map"]
