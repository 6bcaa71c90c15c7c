"""Colored MNIST as UOWReg uses it: the target is the digit, and the bias a colour that misleads at test time."""

import dataclasses
from typing import ClassVar

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from fairjax.data.dataset import Dataset, digest
from fairjax.data.experiment import Data
from fairjax.data.experiments.tasks import Names, ProbeSettings
from fairjax.data.formats.digits import load_digits
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline import transforms
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.views import DIGIT_CANVAS, DIGIT_ZOOM, DigitViews
from fairjax.errors import InputError, check_range
from fairjax.settings import bounded, from_config, one_of

NAMES = Names("digit", list("0123456789"), {"colour": ["red", "green"]})
_VALIDATION_EVERY = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class DigitSettings:
    coloured: str = one_of("stroke", "background", "nothing")
    label_noise: float = bounded(at_least=0, at_most=1)
    colour_noise: tuple[float, ...]
    image_size: int = bounded(at_least=16, at_most=512)
    train_images: int = bounded(at_least=0)
    test_images: int = bounded(at_least=0)
    split_seed: int = bounded(at_least=0)
    last_batch: bool = False

    def __post_init__(self) -> None:
        if len(self.colour_noise) != 3:
            raise InputError("data.colour_noise needs three values: for the two training thirds, then the test third.")
        for noise in self.colour_noise:
            check_range("Each of data.colour_noise", noise, at_least=0, at_most=1)


@dataclasses.dataclass(frozen=True)
class ColoredDigits:
    """Digits of which one part is red or green.

    Attributes:
        coloured: the `stroke`, on black; the `background` of a white stroke; or `nothing`, which hides the colour.
        resampling: if given, the matrix that takes each axis to the size at which the images are read.
    """

    always_readable: ClassVar[bool] = True

    strokes: np.ndarray
    colours: np.ndarray
    coloured: str
    resampling: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.strokes)

    def name(self, index: int) -> str:
        return f"digit {index}"

    def read(self, index: int) -> np.ndarray:
        planes = np.zeros((3, *self.strokes.shape[1:]), np.uint8)
        if self.coloured != "stroke":
            planes[:] = self.strokes[index]
        planes[self.colours[index]] = 255 if self.coloured == "background" else self.strokes[index]
        if self.resampling is not None:
            planes = (self.resampling @ planes @ self.resampling.T + 0.5).astype(np.uint8)
        return planes.transpose(1, 2, 0)

    def fingerprint(self) -> str:
        return digest(self.strokes, self.colours, self.coloured)

    def framed(self, size: int, zoom: float, antialias: bool = True) -> "ColoredDigits":
        """Returns the digits padded to their canvas, zoomed and resized. One matrix does all three quickly."""
        side = self.strokes.shape[1]
        if not antialias:
            canvas = round(DIGIT_CANVAS * side)
            positions = (np.arange(canvas) - (canvas - 1) / 2) / zoom + (side - 1) / 2
            resampling = transforms.interpolation(np.linspace(0, canvas - 1, size), canvas)
            return dataclasses.replace(self, resampling=resampling @ transforms.interpolation(positions, side))
        kept = side * DIGIT_CANVAS / zoom
        padded = Image.fromarray(np.pad(np.eye(side, dtype=np.float32), ((side, side), (0, 0))))
        box = (0, (3 * side - kept) / 2, side, (3 * side + kept) / 2)
        return dataclasses.replace(
            self, resampling=np.asarray(padded.resize((side, size), Image.Resampling.BILINEAR, box))
        )


def _draw_colours(digits: np.ndarray, environment: np.ndarray, data: DigitSettings) -> np.ndarray:
    """Returns 0 for red and 1 for green. Digits below 5 are red, until label noise and colour noise flip them."""
    label_draws, colour_draws = np.random.default_rng(data.split_seed).random((2, len(digits)))
    flips = (label_draws < data.label_noise) ^ (colour_draws < np.take(data.colour_noise, environment))
    return ((digits >= 5) ^ flips).astype(np.int32)


def _thinned(rows: np.ndarray, limit: int) -> np.ndarray:
    return rows[np.arange(limit) * len(rows) // limit] if 0 < limit < len(rows) else rows


def build(config: ConfigDict) -> Data:
    """The thirds of MNIST's training set are the three environments.

    To validate, every fifth training image is held out and coloured as in the test environment.

    The digit alone gives the colour for 67.5% of the training images and for 30% of the test images. So features with
    no trace of the colour score 0.30, and a faint trace can pass for chance. `evaluation.recoloured` therefore probes
    the test digits once more, with a coin deciding each colour. There, whatever exceeds 0.5 is the colour itself.
    """
    data, probes = from_config(DigitSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    views = from_config(DigitViews, config, "data.augment", size=data.image_size)

    strokes, digits = load_digits(config.data.path)
    rows = np.arange(len(digits))
    environment = 3 * rows // len(rows)
    scored = environment == 2
    if probes.split == "validation":
        scored = (environment < 2) & (rows % _VALIDATION_EVERY == 0)
        environment[scored] = 2
    colours = _draw_colours(digits, environment, data)
    source = ColoredDigits(strokes, colours, data.coloured)
    train, test = _thinned(rows[environment < 2], data.train_images), _thinned(rows[scored], data.test_images)
    if len(np.unique(colours[train])) < 2:
        raise InputError(f"The {len(train)} training digits have a single colour. Use more (data.train_images).")

    def dataset(source: ColoredDigits, size: int, rows: np.ndarray) -> Dataset:
        fields = {"label": digits[rows].astype(np.int32), "group": source.colours[rows, None]}
        return Dataset(source, Frame(size), rows, fields)

    # The authors evaluate without the zoom that all their training views have.
    zoomed, unzoomed = (source.framed(data.image_size, zoom, views.antialias) for zoom in (DIGIT_ZOOM, 1.0))
    as_in_training = _draw_colours(digits, rows % 2, data)
    tests, unmapped = {}, dataclasses.replace(probes, map_points=0)
    for suffix, framed, settings in [("", zoomed, probes), ("_unzoomed", unzoomed, unmapped)]:
        unseen = dataset(dataclasses.replace(framed, colours=as_in_training), data.image_size, test)
        reference, scored_set = (dataset(framed, data.image_size, part) for part in (train, test))
        for name, task in settings.tasks(reference, scored_set, NAMES).items():
            # 5-NN is the paper's measure, and keeps its protocol.
            tests[name + suffix] = dataclasses.replace(task, unseen=None if name == "knn" else unseen)
    if config.evaluation.get("recoloured"):
        tossed = np.random.default_rng([data.split_seed, 1]).integers(2, size=len(digits), dtype=np.int32)
        recoloured = dataset(dataclasses.replace(unzoomed, colours=tossed), data.image_size, test)
        colour_alone = unmapped.tasks(recoloured, recoloured, dataclasses.replace(NAMES, target=""))
        tests |= {f"{name}_recoloured": task for name, task in colour_alone.items()}
    fed = dataset(source, strokes.shape[1], train)
    batches = {"batch_size": config.train.batch_size, "last_batch": data.last_batch}
    return Data(
        feed=ShuffledFeed(fed, seed=config.seed, cache_mb=config.data.cache_mb, **batches),
        augment=views,
        preprocessing=Preprocessing(Frame(data.image_size)),
        tests=tests,
        num_classes=len(NAMES.classes),
        fingerprint=fed.fingerprint(),
        splits={"train": dataset(zoomed, data.image_size, train)},
    )
