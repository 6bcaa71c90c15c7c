"""Finds one face in a photograph of any size: searches it at several scales, chooses, and looks again closely."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairjax.data.dataset import digest
from fairjax.data.failures import NO_FACE, SEVERAL_FACES
from fairjax.data.pipeline.alignment import TEMPLATE, similarity
from fairjax.data.pipeline.detection import Detection
from fairjax.defaults import FACE_RULES
from fairjax.errors import InputError, check_choice
from fairjax.files import file_digest
from fairjax.models.detection import yunet

_METHOD = 3  # Raise it with any change that moves the points, so that no stored work is mixed with new.
# YuNet was trained on faces of 10 to 300 pixels. These are lengths of the photograph's longer side.
_COARSE_SIDE, _USUAL_SIDE, _FINE_SIDES = 160, 640, (1280, 2560, 5120)
_TILE = 1280
_TILE_OVERLAP = 128  # A face too large for this has shown at the scale before.
_CLOSE_UP, _LAST_CLOSE_UP = 128, 192
_MAX_TURNS, _SETTLED_TILT = 4, np.radians(2)
_MAX_OVERLAP = 0.4
_SURE_SCORE = 0.7  # Below it, scenery is sometimes taken for a face, but seldom again in a close-up.
# YuNet gives a face on its side or upside down up to 0.91, with points as if it were upright.
_UPRIGHT_SCORE, _TURNED_SCORE, _TURNED_GAIN = 0.92, 0.85, 0.02
_MIRRORED_POINTS = [1, 0, 2, 4, 3]


def _overlap(faces: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Returns each box's intersection with that of `face`, over the smaller box. So a part of a face overlaps it."""
    low = np.maximum(faces["centre"] - faces["size"] / 2, face["centre"] - face["size"] / 2)
    high = np.minimum(faces["centre"] + faces["size"] / 2, face["centre"] + face["size"] / 2)
    return (high - low).clip(0).prod(axis=1) / np.minimum(faces["size"].prod(axis=1), face["size"].prod())


def _distinct(faces: np.ndarray) -> np.ndarray:
    """Suppresses each box that overlaps a better one."""
    rest, kept = np.argsort(-faces["score"], kind="stable"), []
    while len(rest):
        best, rest = rest[0], rest[1:]
        kept.append(best)
        rest = rest[_overlap(faces[rest], faces[best]) <= _MAX_OVERLAP]
    return faces[kept]


def _placed(faces: np.ndarray, origin: object, scale: object) -> np.ndarray:
    """Maps faces from a view to the image. The view begins at `origin`, and each of its pixels covers `scale`."""
    faces["size"] *= scale
    for field in ("centre", "points"):
        faces[field] = faces[field] * scale + origin
    return faces


def _tilt(points: np.ndarray) -> float:
    """Returns the face's clockwise roll in radians."""
    return float(np.angle(similarity(TEMPLATE, points)[0]))


def _mean_points(cells: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Averages over the cells that score about as well as the best."""
    return cells["points"][cells["score"] > cells["score"].max() - 0.1].mean(axis=0) if len(cells) else default


def _starts(length: int, tile: int) -> range:
    overlap = min(_TILE_OVERLAP, tile // 2)
    return range(0, max(length - overlap, 1) if length > tile else 1, tile - overlap)


class Detector:
    """A `FaceFinder`. `path` is a YuNet, by default its publisher's, and `rule` chooses among several faces."""

    def __init__(self, path: Path | None = None, rule: str = "central") -> None:
        check_choice("--face", rule, FACE_RULES)
        file = path or yunet.download()
        if not file.is_file():
            raise InputError(f"--detector is {file}, which is not a file. Name YuNet's .onnx file.")
        sha256 = file_digest(file)
        if not path and sha256 != yunet.SHA256:
            raise InputError(
                f"The downloaded {file} has the SHA-256 {sha256}, not its publisher's {yunet.SHA256}. "
                "Remove it and try again, or name a file that you trust with --detector."
            )
        self._network, self._rule = yunet.YuNet(file), rule
        self.description = f"YuNet, {file.name} (SHA-256 {sha256}), taking the {rule} face"
        self.fingerprint = digest(sha256, rule, _METHOD)

    def __call__(self, image: Image.Image | np.ndarray) -> Detection:
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image = image if image.mode == "RGB" else image.convert("RGB")
        turns, image, faces = self._upright(image)
        if not len(faces):
            return Detection.failed(NO_FACE)
        if len(faces) > 1 and self._rule == "only":
            return Detection.failed(SEVERAL_FACES, len(faces))
        if self._rule == "largest":
            face = faces[faces["size"].prod(axis=1).argmax()]
        else:
            face = faces[np.linalg.norm(faces["centre"] - np.divide(image.size, 2), axis=1).argmin()]
        points, (width, height) = self._refined(image, face), image.size
        for _ in range(turns):
            points, width, height = np.column_stack([height - points[:, 1], points[:, 0]]), height, width
        # Here a pixel's centre is at a half. In landmark tables it is at a whole number, and two decimals are written.
        return Detection((points - 0.5).round(2), float(face["score"]), len(faces))

    def _upright(self, image: Image.Image) -> tuple[int, Image.Image, np.ndarray]:
        """Returns the anticlockwise quarter turns after which a face shows best, the turned image, and its faces."""
        best = 0, image, self._faces(image)
        score = best[2]["score"].max(initial=0)
        to_beat = max(score + _TURNED_GAIN, _TURNED_SCORE)
        for turns in (1, 2, 3):
            if score >= _UPRIGHT_SCORE:
                break
            turned = image.rotate(90 * turns, expand=True)
            faces = self._faces(turned)
            if faces["score"].max(initial=0) > to_beat:
                best = turns, turned, faces
                score = to_beat = faces["score"].max()
        return best

    def _faces(self, image: Image.Image) -> np.ndarray:
        """Searches more finely only while it finds nobody, and never beyond the photograph's own resolution."""
        longest = max(image.size)
        side = int(np.clip(longest, _COARSE_SIDE, _USUAL_SIDE))
        faces = self._search(image, side)
        if side > 2 * _COARSE_SIDE:
            faces = np.concatenate([faces, self._search(image, _COARSE_SIDE)])
        faces = self._confirmed(image, faces)
        for finer in _FINE_SIDES:
            if not len(faces) and side < longest:
                side = min(finer, longest)
                faces = self._confirmed(image, self._search(image, side))
        return faces

    def _confirmed(self, image: Image.Image, faces: np.ndarray) -> np.ndarray:
        faces = _distinct(faces)
        is_real = [face["score"] >= _SURE_SCORE or len(self._close_up(image, face, 0, _CLOSE_UP)) > 0 for face in faces]
        return faces[np.array(is_real, bool)]

    def _search(self, image: Image.Image, side: int) -> np.ndarray:
        """Scales the longer side to `side`, and runs the network on overlapping tiles."""
        width, height = (max(round(length * side / max(image.size)), 1) for length in image.size)
        scaled = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
        across, down = self._network.fixed_size or (_TILE, _TILE)
        found = []
        for top in _starts(height, down):
            for left in _starts(width, across):
                tile = scaled.crop((left, top, min(left + across, width), min(top + down, height)))
                found.append(_placed(self._network(tile), (left, top), 1))
        return _placed(np.concatenate(found), 0, np.divide(image.size, scaled.size))

    def _refined(self, image: Image.Image, face: np.ndarray) -> np.ndarray:
        """Returns points from close-ups, so that they are as precise for a face of any size.

        YuNet underestimates how far a head is tilted, so each close-up is turned upright by the points before it.
        """
        points = face["points"]
        for _ in range(_MAX_TURNS):
            before = points
            points = _mean_points(self._close_up(image, face, _tilt(before), _CLOSE_UP), before)
            if abs(_tilt(points) - _tilt(before)) < _SETTLED_TILT:
                break
        return (points + _mean_points(self._close_up(image, face, _tilt(points), _LAST_CLOSE_UP), points)) / 2

    def _close_up(self, image: Image.Image, face: np.ndarray, tilt: float, size: int) -> np.ndarray:
        """Returns the cells that see this face in an upright crop of twice its size, or in that crop's mirror image."""
        size = min(size, *self._network.fixed_size or [size])
        reach = 1.5 * np.clip(face["size"].max(), 1, max(image.size))  # The turn needs a margin.
        step = max(int(reach) // size, 1)  # Without this, a large face's crop would be larger than the photograph.
        left, top = ((face["centre"] - reach) / step).round().astype(int).tolist()
        side, margin = round(2 * reach / step), size // 4
        close = (image.reduce(step) if step > 1 else image).crop((left, top, left + side, top + side))
        close = close.resize((size + 2 * margin,) * 2, Image.Resampling.BILINEAR)
        close = ImageOps.crop(close.rotate(np.degrees(tilt), Image.Resampling.BILINEAR), margin)

        mirrored = _placed(self._network(ImageOps.mirror(close)), (size, 0), (-1, 1))
        mirrored["points"] = mirrored["points"][:, _MIRRORED_POINTS]
        seen = _placed(np.concatenate([self._network(close), mirrored]), -size / 2, 1)
        seen = seen[np.linalg.norm(seen["centre"], axis=1) < size / 8]
        seen["points"] = seen["points"] @ [[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]]
        return _placed(seen, np.add((left, top), side / 2) * step, side * step / (size + 2 * margin))
