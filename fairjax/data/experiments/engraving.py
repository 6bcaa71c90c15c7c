"""The Synthetic Engraving experiment: the bias is the code, and the task is to recognise the imprint."""

import dataclasses
import functools

import jax
import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import digest
from fairjax.data.experiment import WHOLE, Batch, Data, Part
from fairjax.data.experiments import engraver
from fairjax.data.experiments.engraving_sample import training_sample
from fairjax.data.experiments.tasks import ImprintGallery, RetrievalTask
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.views import EngravingViews
from fairjax.errors import InputError, check_range
from fairjax.settings import bounded, from_config, one_of

# Each has a random stream of its own, so no imprint occurs in two of them.
_STREAMS = {"train": 0, "validation": 1, "test": 2, "pool": 4}
_FIRST_MOTION = 0.1


@dataclasses.dataclass(frozen=True)
class EngravingSettings:
    imprints_per_code: int
    steps_per_epoch: int = bounded(at_least=1)
    image_size: int = bounded(at_least=engraver.SIZE, at_most=512)
    ramp: float = bounded(at_least=0, at_most=1)
    noise: str = one_of("gaussian", "uniform")
    repeats: int = bounded(0, at_least=0)


@dataclasses.dataclass(frozen=True)
class RetrievalSettings:
    split: str = one_of("test", "validation")
    imprints: int = bounded(at_least=2, at_most=2000)
    codes: int = bounded(at_least=1, at_most=10_000)
    codes_each_epoch: int = bounded(at_least=0, at_most=10_000)


@dataclasses.dataclass(frozen=True)
class EngravingFeed:
    """Fresh engravings at every step, `per_code` imprints to a code. Shuffling would leave each alone in its group.

    If `per_code` does not divide the batch, the last code has fewer. The views' motion rises to its full size over
    `ramp_steps`. `augment` does not know the step, so each image carries that motion in a second channel.

    With `repeats`, the codes and imprints come from a fixed pool: an epoch shows each of its batches that many times
    in a row, and all epochs and seeds are alike but for the pixel noise. The authors' loader does so, as each of its
    8 workers replays one stream.
    """

    batch_size: int
    per_code: int
    steps_per_epoch: int
    ramp_steps: int
    noise: str
    seed: int
    repeats: int = 0

    def __call__(self, step: int, part: Part = WHOLE) -> Batch:
        random = np.random.default_rng([_STREAMS["train"], self.seed, step])
        if self.repeats:
            deformed, codes = _from_pool(self, step % self.steps_per_epoch // self.repeats, part)
        else:
            deformed, codes = self.draw(random, part)
        images = engraver.with_noise(random, deformed, self.noise, part)
        motion = np.interp(step, [0, self.ramp_steps], [_FIRST_MOTION, 1]) if self.ramp_steps else 1
        images = np.concatenate([images, np.full_like(images, round(255 * motion))], axis=-1)
        index = part.of(np.arange(self.batch_size, dtype=np.int32))
        bits = codes.reshape(len(index), -1).astype(np.uint8)
        return Batch({"image": images, "index": index, "group": index[:, None] // self.per_code, "code": bits})

    def draw(self, random: np.random.Generator, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """Returns `part` of a batch of engravings without their pixel noise, and the code of each."""
        group = part.of(np.arange(self.batch_size)) // self.per_code
        codes = engraver.draw_codes(random, -(-self.batch_size // self.per_code))
        rendered = engraver.render(codes[group[0] : group[-1] + 1])[group - group[0]]
        return engraver.deform(rendered, engraver.draw_imprints(random, self.batch_size, part)), codes[group]


@functools.lru_cache(maxsize=16)
def _from_pool(feed: EngravingFeed, number: int, part: Part) -> tuple[np.ndarray, np.ndarray]:
    return feed.draw(np.random.default_rng([_STREAMS["pool"], number]), part)


def _ramped_view(views: EngravingViews, key: jax.Array, image: jax.Array) -> jax.Array:
    return views(key, image[..., :1], motion=image[0, 0, 1])


@functools.partial(jax.jit, static_argnums=0)
def _view_all(views: EngravingViews, seed: int, images: jax.Array) -> jax.Array:
    keys = jax.random.split(jax.random.key(seed), len(images))
    return (255 * jax.vmap(views)(keys, images / 255) + 0.5).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Galleries:
    """The galleries of a split. They depend neither on the run's seed nor on how its batches are built."""

    split: str
    imprints: int
    noise: str
    views: EngravingViews
    recoded: bool = False

    def __call__(self, number: int) -> ImprintGallery:
        random = np.random.default_rng([_STREAMS[self.split], self.recoded, number])
        imprints = engraver.draw_imprints(random, self.imprints)

        def on_a_new_code() -> np.ndarray:
            rendered = np.repeat(engraver.render(engraver.draw_codes(random, 1)), self.imprints, axis=0)
            return engraver.engrave(random, rendered, imprints, self.noise)

        def view(images: np.ndarray) -> np.ndarray:
            return np.asarray(_view_all(self.views, int(random.integers(2**31)), images))

        images = on_a_new_code()
        return ImprintGallery(view(images), view(images), view(on_a_new_code()) if self.recoded else None)


def build(config: ConfigDict) -> Data:
    data, batch_size = from_config(EngravingSettings, config, "data"), config.train.batch_size
    evaluation = from_config(RetrievalSettings, config, "evaluation")
    if config.data.path:
        raise InputError("Engravings are generated, so data.path must be empty.")
    per_code = data.imprints_per_code
    check_range("data.imprints_per_code (at most train.batch_size)", per_code, at_least=1, at_most=batch_size)
    views = from_config(EngravingViews, config, "data.augment", size=data.image_size)

    def task(split: str, codes: int, *, across_codes: bool) -> RetrievalTask:
        galleries = Galleries(split, evaluation.imprints, data.noise, views)
        harder = dataclasses.replace(galleries, views=dataclasses.replace(views, erase=0.0), recoded=True)
        description = repr(galleries) + (" warped by Pillow" if views.pillow else "")
        return RetrievalTask(codes, galleries, harder if across_codes else None, description)

    ramp_steps = round(data.ramp * data.steps_per_epoch * config.train.epochs)
    feed = EngravingFeed(batch_size, per_code, data.steps_per_epoch, ramp_steps, data.noise, config.seed, data.repeats)
    watched = evaluation.codes_each_epoch
    view = functools.partial(_view_all, views)
    return Data(
        feed=feed,
        augment=functools.partial(_ramped_view, views),
        preprocessing=Preprocessing(Frame(data.image_size, channels=1)),
        tests={"retrieval": task(evaluation.split, evaluation.codes, across_codes=True)},
        num_classes=0,
        fingerprint=digest("engraving", data.noise),
        splits={"train": training_sample(data.steps_per_epoch * batch_size, data.image_size, data.noise, view)},
        validation=task("validation", watched, across_codes=False) if watched else None,
    )
