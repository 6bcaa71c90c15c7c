"""YuNet (Wu, Peng and Yu, 2023): its weights, and one pass of the network over one image."""

import contextlib
import math
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from fairjax.errors import InputError, RunError
from fairjax.models.onnx.runtime import Session

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
# From the file's Git LFS pointer in the GitHub repository opencv/opencv_zoo, at commit 966be4c.
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
MIN_SCORE = 0.5
_STRIDES = (8, 16, 32)
_WIDTHS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
FACE = np.dtype([("score", float), ("centre", float, 2), ("size", float, 2), ("points", float, (5, 2))])


def download() -> Path:
    """Returns the publisher's file, from Hugging Face's cache if it is there. The caller checks its hash."""
    import huggingface_hub  # Slow to import.

    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        raise InputError(
            f"Hugging Face did not deliver the face detector ({type(error).__name__}). Fetch {FILE} from its model "
            f"{REPOSITORY}, or from the GitHub repository opencv/opencv_zoo, and name it with --detector=FILE."
        ) from error


def _with_free_size(path: Path) -> bytes:
    """Returns the model without its declared sizes. The published one declares 640 × 640, but computes at any."""
    model = onnx.load(path, format="protobuf")
    weights = {tensor.name for tensor in model.graph.initializer}
    image = next(each for each in model.graph.input if each.name not in weights)
    _, _, height, width = image.type.tensor_type.shape.dim
    height.dim_param, width.dim_param = "height", "width"
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


def _fits(session: Session, width: int, height: int) -> bool:
    """Tells whether the model gives YuNet's outputs for an input of this size."""
    outputs = session.run(np.zeros((1, 3, height, width), np.float32))
    return all(
        np.size(outputs.get(f"{name}_{stride}", ())) == values * (width // stride) * (height // stride) > 0
        for name, values in _WIDTHS.items()
        for stride in _STRIDES
    )


class YuNet:
    """The network. It runs on the CPU in the calling thread, so that several images can be searched at once.

    Attributes:
        fixed_size: the (width, height) of its input, if it can take no other.
    """

    def __init__(self, path: Path) -> None:
        self._session = Session(path, cpu_only=True, threads=1)
        self.fixed_size: tuple[int, int] | None = None
        inputs = self._session.inputs
        if len(inputs) == 1 and len(inputs[0].shape) == 4:
            with contextlib.suppress(InputError, RunError):
                freed = Session(path, cpu_only=True, threads=1, content=_with_free_size(path))
                if _fits(freed, 96, 64) and _fits(freed, 32, 32):
                    self._session = freed
                    return
            height, width = inputs[0].shape[2:]
            with contextlib.suppress(RunError):
                if isinstance(width, int) and isinstance(height, int) and _fits(self._session, width, height):
                    self.fixed_size = width, height
                    return
        raise InputError(
            f"{path} is not a YuNet of 2023 or later, which takes [1, 3, height, width] and gives cls, obj, bbox and "
            "kps at the strides 8, 16 and 32. Leave out --detector, or give another detector's points as --landmarks."
        )

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Returns a `FACE` for each cell that sees one, in an RGB image that fits the input. Many are duplicates."""
        width, height = self.fixed_size or (32 * math.ceil(side / 32) for side in image.size)
        planes = np.zeros((1, 3, height, width), np.float32)
        planes[0, ::-1, : image.height, : image.width] = np.asarray(image).transpose(2, 0, 1)
        outputs, found = self._session.run(planes), []
        for stride in _STRIDES:
            cls, obj, box, points = (outputs[f"{name}_{stride}"].reshape(-1, size) for name, size in _WIDTHS.items())
            scores = np.sqrt(cls.clip(0, 1) * obj.clip(0, 1))[:, 0]
            rows = np.flatnonzero(scores >= MIN_SCORE)
            cells = np.column_stack(np.divmod(rows, width // stride)[::-1])
            faces = np.empty(len(rows), FACE)
            faces["score"] = scores[rows]
            faces["centre"] = (cells + box[rows, :2]) * stride
            faces["size"] = np.exp(box[rows, 2:]) * stride
            faces["points"] = (cells[:, None] + points[rows].reshape(-1, 5, 2)) * stride
            found.append(faces)
        return np.concatenate(found)
