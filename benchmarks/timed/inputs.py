"""Generated inputs, by name and size. Each is written on first use, into the current folder."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from onnx_embedding import write_stand_in
from PIL import Image, ImageDraw, ImageFilter

import fairjax

PAIRS_A_PERSON = 25
FEATURES = 384


def _names(pattern: str, numbers: np.ndarray) -> pa.Array:
    return pa.array([pattern.format(number) for number in range(numbers.max() + 1)]).take(numbers)


def _write_csv(path: Path, columns: dict[str, object]) -> None:
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), file, options)


def _scores(path: Path, rows: int, *, groups: int = 4, sides: str = "id", further: int = 0) -> None:
    """A fifth of the pairs are genuine. `sides` is "id" for names of people, "path" for those of images, or "".

    With images, each side has a group of its own, and impostors may be of two groups.
    """
    random, a_group = np.random.default_rng(rows), max(rows // PAIRS_A_PERSON // groups, 8)
    first, same = random.integers(a_group * groups, size=rows), random.random(rows) < 0.2
    stride = 1 if sides == "path" else groups
    second = np.where(same, first, (first + stride * random.integers(1, a_group, rows)) % (a_group * groups))
    scores = random.normal(same * (0.6 - 0.03 * (first % 4)), 0.13).round(6)
    columns = {"score": scores, "same": same.astype(np.int8), "group": _names("group {}", first % groups)}
    for side, people in enumerate((first, second) if sides else (), 1):
        if sides == "id":
            columns[f"id{side}"] = _names("p{}", people)
        else:
            columns.pop("group", None)
            columns[f"group{side}"] = _names("group {}", people % groups)
            images = zip(people.tolist(), (2 * random.integers(5, size=rows) + side).tolist(), strict=True)
            columns[f"path{side}"] = [f"photos/person_{person}/{image:04d}.jpg" for person, image in images]
    _write_csv(path, columns | {f"note {number} of": random.integers(1000, size=rows) for number in range(further)})


def _log(path: Path, rows: int) -> None:
    random = np.random.default_rng(rows)
    users, seconds = random.integers(rows // 10, size=rows), np.sort(random.integers(90 * 86_400, size=rows))
    scores, times = random.normal(0.6, 0.13, rows).round(4), np.datetime64("2026-01-01") + seconds.astype("m8[s]")
    labels = {"user_id": _names("user_{}", users), "group": _names("group {}", users % 4)}
    _write_csv(path, {"timestamp": times, "score": scores, **labels})


def _embeddings(path: Path, rows: int, *, groups: int = 4, people: Callable[[int], int] = lambda n: n // 8) -> None:
    """The people of one group in four look more alike, so that there is something to repair."""
    random, count = np.random.default_rng(rows), max(people(rows), 2 * groups)
    identity, faces = random.permutation(rows) % count, random.standard_normal((count, 512), np.float32)
    faces[np.arange(count) % 4 == 0] += 0.5
    embeddings = faces[identity] + 1.8 * random.standard_normal((rows, 512), np.float32)
    names = {"identity": _names("p{}", identity), "group": _names("group {}", identity % groups)}
    np.savez(path, embeddings=embeddings, **{name: values.tolist() for name, values in names.items()})


def _features(path: Path, rows: int) -> None:
    random = np.random.default_rng(rows)
    topic, gender = random.integers(4, size=rows), random.integers(2, size=rows)
    values = random.standard_normal((FEATURES, rows), np.float32)
    values[:2] += [topic, gender]
    labels = {"topic": _names("topic {}", topic), "gender": np.array(["female", "male"])[gender]}
    _write_csv(path, {f"e{index}": column for index, column in enumerate(values)} | labels)


def _drawn_face(person: int, random: np.random.Generator) -> Image.Image:
    """Returns 250 × 250 pixels in which YuNet finds a face. Even a random network tells the people apart."""
    own = np.random.default_rng(person)
    skin = np.array([224, 172, 140]) * own.uniform(0.6, 1.1) + own.integers(-12, 12, 3)
    image = Image.fromarray(own.integers(0, 256, (3, 3, 3), np.uint8)).resize((250, 250))
    shapes = [(125, 105, 62, 70, skin / 5), (125, 130, 52, 68, skin), (125, 143, 9, 5, skin * 0.7)]
    shapes += [(125, 165, 19, 5, skin * [0.8, 0.45, 0.5])]
    for x in (103, 147):
        shapes += [(x, 103, 13, 2, skin / 4), (x, 115, 10, 5, skin * 0 + 230), (x, 115, 5, 5, skin / 6)]
    for x, y, across, down, colour in shapes:
        ImageDraw.Draw(image).ellipse((x - across, y - down, x + across, y + down), tuple(colour.astype(int)))
    return image.rotate(random.normal(0, 0.5)).filter(ImageFilter.BoxBlur(1))


def _photos(path: Path, images: int, *, size: int = 250) -> None:
    random = np.random.default_rng(images)
    for number in range(images):
        folder = path / f"p{number // 5}"
        folder.mkdir(parents=True, exist_ok=True)
        _drawn_face(number // 5, random).resize((size, size)).save(folder / f"{number}.jpg", quality=90)


def _people(path: Path, images: int) -> None:
    people = np.arange(images // 5)
    _write_csv(path, {"identity": _names("p{}", people), "group": _names("group {}", people % 2)})


def features_config(rows: int) -> object:
    config = fairjax.load_config("uowreg_features")
    config.data.path, config.data.bias, config.data.target = str(made("features", rows)), ("gender",), "topic"
    return config


def _face_run(path: Path) -> None:
    config = fairjax.load_config("labellessface_folder:smoke")
    config.data.path = str(made("faces", 100))
    fairjax.train(config, path)


def _map(path: Path) -> None:
    with np.load(made("embeddings", 10_000)) as arrays:
        fitted = fairjax.debias.fit_map(arrays["embeddings"], arrays["identity"])
    if fitted.design == "none":
        raise RuntimeError("The map does nothing, so its time would say nothing.")
    fitted.save(path)


def audit_of(rows: int, noise: float = 0.0) -> "fairjax.audit.Results":
    table = pd.read_csv(made("scores", rows))
    scores = table.score + np.random.default_rng(0).normal(0, noise, len(table))
    return fairjax.audit.audit_scores(scores, table.same, table[["id1", "id2"]], table.group)


def _audits(path: Path, rows: int) -> None:
    for name, noise in (("old", 0.05), ("new", 0.0)):
        fairjax.write_report(audit_of(rows, noise), path / name)


_SIZED: dict[str, tuple[str, Callable[[Path, int], object]]] = {
    "scores": (".csv", _scores),
    "scores_of_100_groups": (".csv", functools.partial(_scores, groups=100)),
    "scores_of_paths": (".csv", functools.partial(_scores, sides="path")),
    "scores_of_nobody": (".csv", functools.partial(_scores, sides="")),
    "wide_scores": (".csv", functools.partial(_scores, further=40)),
    "log": (".csv", _log),
    "embeddings": (".npz", _embeddings),
    "embeddings_of_100_groups": (".npz", functools.partial(_embeddings, groups=100)),
    "embeddings_of_20_people": (".npz", functools.partial(_embeddings, people=lambda rows: 20)),
    "single_embeddings": (".npz", functools.partial(_embeddings, people=lambda rows: rows * 9 // 10)),
    "features": (".csv", _features),
    "photos": ("", _photos),
    "faces": ("", functools.partial(_photos, size=112)),
    "people": (".csv", _people),
    "audits": ("", _audits),
}
_FIXED: dict[str, tuple[str, Callable[[Path], object]]] = {
    "model": (".onnx", write_stand_in),
    "feature_run": ("", lambda path: fairjax.train(features_config(500), path)),
    "face_run": ("", _face_run),
    "map": ("", _map),
}


def made(name: str, size: int = 0) -> Path:
    suffix, write = _FIXED[name] if name in _FIXED else _SIZED[name]
    arguments = () if name in _FIXED else (size,)
    path = Path("-".join(map(str, [name, *arguments])) + suffix).resolve()
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=".") as folder:
            write(Path(folder, path.name), *arguments)
            Path(folder, path.name).rename(path)
    return path
