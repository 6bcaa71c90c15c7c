"""Stand-ins for YuNet, and photographs whose faces are red squares."""

import numpy as np
import onnx
from onnx.parser import parse_model
from PIL import Image
from scipy import ndimage

from fairjax.data.pipeline.alignment import TEMPLATE
from fairjax.models.detection.yunet import FACE

SYMMETRIC = (np.array([[38.5, 52], [73.5, 52], [56, 72], [41.5, 92], [70.5, 92]]) - 56) / 112
assert np.abs(SYMMETRIC * 112 + 56 - TEMPLATE).max() < 1
OFFSETS = {"bbox": [0.25, 0.5, 0.0, 1.0], "kps": list(np.arange(10) / 4)}


def write_yunet(path, size="H,W", *, rigid=False):
    """A cell's `cls` is its mean red over 255, and its `obj` is 0.81. With `rigid`, the graph fits one size only."""
    weights, nodes, outputs = [], [], []
    for stride in (8, 16, 32):
        nodes.append(f"pooled_{stride} = AveragePool<kernel_shape=[{stride},{stride}], strides=[{stride},{stride}]>(x)")
        for name, bias in {"cls": [0.0], "obj": [0.81], **OFFSETS}.items():
            out, width = f"{name}_{stride}", len(bias)
            rows = np.prod([int(side) // stride for side in size.split(",")]) if rigid else -1
            kernel = [0, 0, 1 / 255] if name == "cls" else [0] * 3 * width
            weights += [
                f"float[{width},3,1,1] w_{out} = {{{', '.join(map(str, kernel))}}}",
                f"float[{width}] b_{out} = {{{', '.join(map(str, bias))}}}",
                f"int64[3] s_{out} = {{1, {rows}, {width}}}",
            ]
            nodes += [
                f"c_{out} = Conv(pooled_{stride}, w_{out}, b_{out})",
                f"t_{out} = Transpose<perm=[0,2,3,1]>(c_{out})",
                f"{out} = Reshape(t_{out}, s_{out})",
            ]
            outputs.append(f"float[1,?,{width}] {out}")
    graph = f"g (float[1,3,{size}] x) => ({', '.join(outputs)}) <{', '.join(weights)}> {{ {' '.join(nodes)} }}"
    onnx.save(parse_model(f'<ir_version: 7, opset_import: ["": 13]> {graph}'), path)
    return path


def see_squares(network, image):
    """Takes the place of `YuNet.__call__`. Like it, it sees only faces of 10 to 300 pixels."""
    assert all(np.less_equal(image.size, network.fixed_size or image.size))
    boxes = ndimage.find_objects(ndimage.label(np.asarray(image)[..., 0] > 127)[0])
    faces = np.zeros(len(boxes), FACE)
    for face, (rows, columns) in zip(faces, boxes, strict=True):
        size = np.array([columns.stop - columns.start, rows.stop - rows.start])
        face["score"], face["size"] = 0.9 * size.min() / size.max(), size
        face["centre"] = (columns.start, rows.start) + size / 2
        face["points"] = face["centre"] + SYMMETRIC * size
    return faces[(faces["size"].min(axis=1) >= 10) & (faces["size"].max(axis=1) <= 300)]


def photograph(size, *squares, tint=(0, 0)):
    """Each square is (left, top, side)."""
    image = Image.new("RGB", size)
    for left, top, side in squares:
        image.paste((255, *tint), (left, top, left + side, top + side))
    return image


def points_of(left, top, side):
    return np.array([left, top]) + side / 2 - 0.5 + SYMMETRIC * side
