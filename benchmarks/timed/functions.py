"""The Python functions that are timed. Their inputs are in memory, and imports and compilation are not counted."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fairjax
from timed import plain
from timed.commands import EMBEDDINGS, FEATURES, IMAGES, SCORES

DETECTOR = "YUNET"  # The environment variable that holds --detector.
# The file behind each input that `Data` holds in memory.
FILES = {
    "pairs": "scores",
    "results": "scores",
    "attempts": "log",
    "arrays": "embeddings",
    "rows": "features",
    "config": "features",
    "paths": "photos",
}


class Data:
    """The inputs of one size. A function names those that it needs as its parameters."""

    def __init__(self, size: int, out: Path = Path()) -> None:
        from timed import inputs  # Its libraries would add to the peak of every child.

        self._inputs, self._size, self.out = inputs, size, out

    def __getattr__(self, name: str) -> Path:
        return self._inputs.made(name, self._size)

    @property
    def pairs(self) -> Any:
        return plain.read_table(str(self.scores))

    @property
    def attempts(self) -> Any:
        return plain.read_table(str(self.log))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(self.embeddings))

    @property
    def rows(self) -> tuple[np.ndarray, Any, Any]:
        table = plain.read_table(str(self.features))
        return table.filter(regex=r"^e\d").to_numpy(np.float32), table.topic, table.gender

    @property
    def results(self) -> dict[str, Any]:
        return {"old": self._inputs.audit_of(self._size, 0.05), "new": self._inputs.audit_of(self._size)}

    @property
    def config(self) -> Any:
        return self._inputs.features_config(self._size)

    @property
    def paths(self) -> list[Path]:
        return sorted(self.photos.glob("*/*.jpg"))

    @property
    def detector(self) -> Path:
        return Path(os.environ[DETECTOR])


@dataclasses.dataclass(frozen=True)
class Function:
    """Like a `Command`."""

    call: Callable[..., object]
    sizes: tuple[int, ...] = (0,)
    plain: Callable[..., object] | None = None
    power: int = 1


def _transformer(name: str) -> Any:
    from fairjax import sklearn

    return getattr(sklearn, name)()


def _audit_examples(arrays: dict[str, np.ndarray]) -> object:
    mean = functools.partial(np.average, arrays["embeddings"][:, 0] > 0)
    return fairjax.audit.audit_examples(lambda weights: {"mean": mean(weights=weights)}, arrays["identity"], "rows")


def _split_and_save(embeddings: Path, out: Path) -> None:
    for part in fairjax.Embeddings.load(embeddings).split():
        part.save(out)


_POINTS = [[103, 115], [147, 115], [125, 143], [108, 165], [142, 165]]
_FEW_EMBEDDINGS, _FEW_ROWS, _FEW_IMAGES = (400, 500, 5000), (300, 500, 5000), (40, 50, 500)

FUNCTIONS = {
    "audit_scores()": Function(
        lambda pairs: fairjax.audit.audit_scores(pairs.score, pairs.same, pairs[["id1", "id2"]], pairs.group),
        SCORES,
        lambda pairs: plain.rates(pairs),
    ),
    "audit_embeddings()": Function(
        lambda arrays: fairjax.audit.audit_embeddings(*arrays.values()),
        EMBEDDINGS,
        lambda arrays: plain.products(arrays["embeddings"]),
        power=2,
    ),
    "audit_identification()": Function(
        lambda arrays: fairjax.audit.audit_identification(*arrays.values()), EMBEDDINGS, power=2
    ),
    "audit_log()": Function(lambda attempts: fairjax.audit.audit_log(attempts, threshold=0.4), SCORES),
    "audit_examples()": Function(_audit_examples, EMBEDDINGS),
    "gate()": Function(lambda results: fairjax.gate(results["new"], at_most={"fnmr/*": 0.05}), SCORES[:2]),
    "write_report()": Function(lambda results, out: fairjax.write_report(results["new"], out), SCORES[:2]),
    "compare()": Function(lambda results: fairjax.compare(results), SCORES[:2]),
    "probe()": Function(
        lambda rows: fairjax.probe(rows[0], target=rows[1], bias=rows[2]),
        _FEW_ROWS,
        lambda rows: plain.classify(*rows),
        power=2,
    ),
    "fit_map()": Function(
        lambda arrays: fairjax.debias.fit_map(arrays["embeddings"], arrays["identity"]), _FEW_EMBEDDINGS, power=2
    ),
    "fit_faircal()": Function(
        lambda arrays: fairjax.debias.fit_faircal(arrays["embeddings"], arrays["identity"], clusters=10),
        _FEW_EMBEDDINGS,
        power=2,
    ),
    "DebiasMap.apply()": Function(
        lambda map, arrays: fairjax.debias.DebiasMap.load(map).apply(arrays["embeddings"]), EMBEDDINGS
    ),
    "Debias()": Function(
        lambda arrays: _transformer("Debias").fit_transform(arrays["embeddings"], arrays["identity"]), (1000,)
    ),
    "UOWReg()": Function(
        lambda rows: _transformer("UOWReg").fit_transform(*rows[:2], sensitive_features=rows[2]), FEATURES
    ),
    "Embeddings.split()": Function(_split_and_save, EMBEDDINGS),
    "load_config()": Function(lambda: fairjax.load_config("labellessface_bupt")),
    "train()": Function(lambda config, out: fairjax.train(config, out), (500,)),
    "open_run()": Function(lambda face_run: fairjax.open_run(face_run).results),
    "load_model()": Function(lambda face_run: fairjax.load_model(face_run)),
    "embed()": Function(
        lambda model, faces: fairjax.embed(model, faces), _FEW_IMAGES, lambda model, faces: plain.embed(model, faces)
    ),
    "evaluate()": Function(
        lambda model, faces, people: fairjax.evaluate(model, faces, groups=people, flip=False),
        _FEW_IMAGES,
        lambda model, faces: plain.embed(model, faces),
    ),
    "detect()": Function(lambda paths, detector: fairjax.detect(paths, detector=detector), (10, 20, 200)),
    "align()": Function(lambda paths: [fairjax.align(path, _POINTS) for path in paths], IMAGES),
}
