"""t-SNE maps of features: one model's, and several models' side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from fairjax.audit.classification.predictions import ClassificationFindings
from fairjax.outputs.feature_map import FeatureMap, PointLabels
from fairjax.outputs.results import Results, parts_of
from fairjax.report.plots import COLOURS, Plot, line_style, panels, plot_label

_MOST_SERIES = 10
_MOST_MODELS = 24
_COLUMNS = 4
_OTHER = {"color": "#cccccc", "marker": "o", "label": "other or unknown"}
Styles = Mapping[int, Mapping[str, Any]]


def feature_map_of(findings: object, evaluator: str = "") -> FeatureMap | None:
    """Returns the map in an evaluator's `Results.details`, if it made one."""
    if not isinstance(findings, ClassificationFindings) or findings.positions is None:
        return None
    known = [attribute for attribute in (findings.target, findings.bias) if attribute is not None]
    attributes = tuple(PointLabels(one.name, tuple(one.values), one.truth[findings.mapped]) for one in known)
    return FeatureMap(evaluator, findings.positions, attributes)


def first_feature_map(results: Results) -> FeatureMap | None:
    """Returns the map of the first evaluator that made one."""
    maps = (feature_map_of(found.details, name) for name, found in parts_of(results).results.items())
    return next(filter(None, maps), None)


def _styles(attributes: Sequence[PointLabels]) -> Styles:
    """Returns a style for each of the commonest codes of one attribute, given its labels in each map."""
    values, codes = attributes[0].values, np.concatenate([attribute.codes for attribute in attributes])
    present, sizes = np.unique(codes[codes >= 0], return_counts=True)
    shown = sorted(present[np.argsort(-sizes, kind="stable")[:_MOST_SERIES]].tolist())
    palette = COLOURS if len(shown) <= len(COLOURS) else matplotlib.color_sequences["tab10"]
    # Groups named red and green are drawn in those colours.
    named = {"red": COLOURS[1], "green": COLOURS[2]} if set(values) <= {"red", "green"} else {}
    styles: dict[int, Mapping[str, Any]] = {} if np.isin(codes, shown).all() else {-1: _OTHER}
    for index, code in enumerate(shown):
        colour, marker = named.get(values[code], palette[index]), line_style(index)["marker"]
        styles[code] = {"color": colour, "marker": marker, "label": plot_label(values[code], 24)}
    return styles


def _style_codes(attribute: PointLabels, styles: Styles) -> np.ndarray:
    return np.where(np.isin(attribute.codes, list(styles)), attribute.codes, -1)


def _scatter(axes: Axes, positions: np.ndarray, attribute: PointLabels, styles: Styles, **options: Any) -> None:
    codes = _style_codes(attribute, styles)
    for code, style in styles.items():
        x, y = positions[codes == code].T
        axes.scatter(x, y, linewidths=0, alpha=0.75, **style, **options)


def map_plot(feature_map: FeatureMap) -> Plot:
    """Plots one model's map, once for each attribute."""
    attributes = feature_map.attributes

    def draw(figure: Figure) -> None:
        for axes, attribute in zip(panels(figure, len(attributes), 2), attributes, strict=True):
            _scatter(axes, feature_map.positions, attribute, _styles([attribute]), s=9)
            axes.set_title(f"By {plot_label(attribute.name)}")
            axes.set_axis_off()
            columns = 5 if max(map(len, attribute.values)) < 6 else 2
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, markerscale=2, columnspacing=0.8)

    caption = (
        f"t-SNE of the features of {len(feature_map.positions):,} test examples, coloured by "
        f"{' and by '.join(attribute.name for attribute in attributes)}. Where the bias is gone, its groups mix."
    )
    return Plot("tsne", caption, draw, (7.5, 4.4))


def _model_panels(figure: Figure, maps: Mapping[str, FeatureMap], columns: int) -> list[tuple[Axes, FeatureMap]]:
    grid = panels(figure, len(maps), columns)
    for axes, label in zip(grid, maps, strict=True):
        axes.set(title=plot_label(label, 30), xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#cccccc")
    return list(zip(grid, maps.values(), strict=True))


def _size(count: int, columns: int, side: float) -> tuple[float, float]:
    return side * min(count, columns) + 1.4, side * -(-count // columns) + 0.2


def _legend(figure: Figure, title: str, styles: Styles, **changes: Any) -> None:
    handles = [Line2D([], [], linestyle="none", **{**style, **changes}) for style in styles.values()]
    figure.legend(handles=handles, title=plot_label(title, 24), loc="outside right center")


def _by_attribute(maps: Mapping[str, FeatureMap], index: int) -> Plot:
    attributes = [feature_map.attributes[index] for feature_map in maps.values()]
    name, styles = attributes[0].name, _styles(attributes)

    def draw(figure: Figure) -> None:
        for axes, feature_map in _model_panels(figure, maps, _COLUMNS):
            _scatter(axes, feature_map.positions, feature_map.attributes[index], styles, s=6, rasterized=True)
        _legend(figure, name, styles)

    return Plot(f"tsne {name}", f"Coloured by {name}.", draw, _size(len(maps), _COLUMNS, 2.6))


def _glyph(text: str) -> Any:
    outline = TextPath((0, 0), text, prop={"weight": "bold"})  # type: ignore[arg-type]
    return outline.transformed(Affine2D().translate(*-outline.get_extents().get_points().mean(axis=0)))


def _by_both(maps: Mapping[str, FeatureMap]) -> Plot:
    """Draws each point in its target's shape and its bias's colour, as Figure 3 of UOWReg shows both at once."""
    targets, biases = zip(*(feature_map.attributes for feature_map in maps.values()), strict=True)
    shapes, colours = _styles(targets), _styles(biases)
    lettered = all(len(value) == 1 and value.isalnum() for value in targets[0].values)
    if lettered:
        shapes = {code: {"marker": _glyph(style["label"] if code >= 0 else "?")} for code, style in shapes.items()}

    def draw(figure: Figure) -> None:
        for axes, feature_map in _model_panels(figure, maps, 2):
            target, bias = feature_map.attributes
            shape_codes = _style_codes(target, shapes)
            point_colours = matplotlib.colors.to_rgba_array([colours[c]["color"] for c in _style_codes(bias, colours)])
            for code, style in shapes.items():
                rows = shape_codes == code
                look = {"c": point_colours[rows], "marker": style["marker"], "s": 26 if lettered else 14}
                axes.scatter(*feature_map.positions[rows].T, linewidths=0, rasterized=len(maps) > 2, **look)
        _legend(figure, biases[0].name, colours, marker="s")
        if not lettered:
            handles = [Line2D([], [], linestyle="none", **{**style, "color": "black"}) for style in shapes.values()]
            figure.legend(handles=handles, title=plot_label(targets[0].name, 24), loc="outside lower center", ncols=5)

    caption = f"The shape of a point is its {targets[0].name}, and its colour is its {biases[0].name}."
    return Plot("tsne", caption, draw, _size(len(maps), 2, 3.8))


def side_by_side_maps(maps: Mapping[str, FeatureMap]) -> list[str | Plot]:
    """Plots the maps of models, given by their labels. Those with the same attributes share a figure."""
    blocks: list[str | Plot] = []
    if len(maps) > _MOST_MODELS:
        blocks.append(f"Only the first {_MOST_MODELS} of {len(maps)} models are shown.")
    alike: dict[object, dict[str, FeatureMap]] = {}
    for label, feature_map in list(maps.items())[:_MOST_MODELS]:
        alike.setdefault(feature_map.attributes, {})[label] = feature_map
    for group in alike.values():
        count = len(next(iter(group.values())).attributes)
        blocks += [_by_attribute(group, index) for index in range(count)]
        if count == 2:
            blocks.append(_by_both(group))
    return blocks
