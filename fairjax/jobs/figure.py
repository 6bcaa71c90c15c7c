"""Computes the papers' figures that need no training, with the code that training uses, and writes one to a file."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.data.experiments import engraver
from fairjax.data.experiments.engraving import EngravingSettings
from fairjax.data.pipeline.views import EngravingViews
from fairjax.defaults import FIGURE_CONFIGS
from fairjax.errors import InputError, check_choice
from fairjax.losses import margin_coefficients
from fairjax.methods.labellessface import LabellessFaceSettings
from fairjax.outputs.new_files import check_new_file, new_file
from fairjax.report.illustrations import engravings_plot, margins_plot
from fairjax.report.plots import Plot, export_plot
from fairjax.settings import from_config

_HARMONIES = (0.0, 0.25, 0.5, 0.75, 1.0)


def _engravings(config: ConfigDict) -> Plot:
    """Two imprints on each of two codes."""
    data, random = from_config(EngravingSettings, config, "data"), np.random.default_rng(config.seed)
    views = from_config(EngravingViews, config, "data.augment", size=data.image_size)
    codes, imprints = engraver.draw_codes(random, 2)[[0, 0, 1, 1]], engraver.draw_imprints(random, 2)[[0, 1, 0, 1]]
    rendered = engraver.render(codes)
    images = engraver.engrave(random, rendered, imprints, data.noise) / 255
    view_all = jax.jit(jax.vmap(views))
    first, second = (view_all(keys, images) for keys in jax.random.split(jax.random.key(config.seed), (2, len(images))))
    lengths = np.linalg.norm(imprints, axis=1)
    stages = {"Code": codes, "Rendered": rendered, "Imprint": lengths / lengths.max(), "Engraving": images[..., 0]}
    stages |= {"View 1": np.asarray(first[..., 0]), "View 2": np.asarray(second[..., 0])}
    return engravings_plot(stages, [f"code {code}, imprint {imprint}" for code in "AB" for imprint in "12"])


def _margins(config: ConfigDict) -> Plot:
    method, favoritism = from_config(LabellessFaceSettings, config, "method"), np.linspace(-1, 1, 401)
    curves = {
        harmony: np.asarray(margin_coefficients(jnp.asarray(favoritism), gamma=method.gamma, harmony=harmony))
        for harmony in sorted({*_HARMONIES, method.harmony})
    }
    return margins_plot(favoritism, curves, method.gamma)


@dataclasses.dataclass(frozen=True)
class Subject:
    """A figure, and a field that only the configs that suit it have."""

    plot: Callable[[ConfigDict], Plot]
    field: str


FIGURES = {
    "engravings": Subject(_engravings, "data.imprints_per_code"),
    "margins": Subject(_margins, "method.harmony"),
}


def write_figure(name: str, config: ConfigDict, out: Path) -> str:
    """Writes one of `FIGURES` to a new file, in the format of its suffix, and returns its caption."""
    subject, suffix = FIGURES[name], out.suffix.lower()
    check_choice("The suffix of --out", suffix, (".pdf", ".svg", ".png"))
    check_new_file(out, suffix)
    if config.get(subject.field) is None:
        raise InputError(f"The figure {name} needs a config that has {subject.field}, such as {FIGURE_CONFIGS[name]}.")
    plot = subject.plot(config)
    with new_file(out) as path:
        path.write_bytes(export_plot(plot, [suffix])[0])
    return plot.caption
