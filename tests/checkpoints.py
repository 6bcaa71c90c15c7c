"""Other projects' weights, made up, with NumPy networks to run them and a writer of PyTorch's file format."""

import functools
import io
import json
import pickle
import zipfile

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from fairjax.data.images import Frame, Preprocessing
from fairjax.models.weights.saved import MODEL_FILE, save_backbone
from fairjax.models.weights.trained import Weights, expected_shapes

WIDTHS = (64, 128, 256, 512)
BLOCKS = [(stage, block) for stage in range(1, 5) for block in range(2)]
VIT_LAYERS = {
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
}


class _Maker(dict):
    """A state dict in which no BatchNorm is near the identity."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def uniform(self, low, high, *shape):
        return low + (high - low) * self.random.random(shape, np.float32)

    def conv(self, name, *shape):
        bound = float(np.sqrt(3 / np.prod(shape[1:])))
        self[f"{name}.weight"] = self.uniform(-bound, bound, *shape)

    def norm(self, name, width):
        ranges = {"weight": (0.5, 1.5), "bias": (-0.3, 0.3), "running_mean": (-0.3, 0.3), "running_var": (0.5, 2)}
        self.update({f"{name}.{key}": self.uniform(*bounds, width) for key, bounds in ranges.items()})
        self[f"{name}.num_batches_tracked"] = np.array(7)


@functools.cache
def iresnet18(size=32, embedding_size=24):
    """Under insightface's names."""
    made, before = _Maker(), 64
    made.conv("conv1", 64, 3, 3, 3), made.norm("bn1", 64)
    made["prelu.weight"] = made.uniform(0, 0.5, 64)
    # A variance as small as epsilon, so that the wrong epsilon shows.
    made["conv1.weight"] *= 0.005
    made["bn1.running_mean"] *= 0.005
    made["bn1.running_var"] *= 0.005**2
    for stage, block in BLOCKS:
        at, width = f"layer{stage}.{block}.", WIDTHS[stage - 1]
        made.norm(at + "bn1", before), made.conv(at + "conv1", width, before, 3, 3), made.norm(at + "bn2", width)
        made[at + "prelu.weight"] = made.uniform(0, 0.5, width)
        made.conv(at + "conv2", width, width, 3, 3), made.norm(at + "bn3", width)
        if not block:
            made.conv(at + "downsample.0", width, before, 1, 1), made.norm(at + "downsample.1", width)
        before = width
    (
        made.norm("bn2", 512),
        made.conv("fc", embedding_size, 512 * (size // 16) ** 2),
        made.norm("features", embedding_size),
    )
    return {**made, "fc.bias": made.uniform(-1, 1, embedding_size), "features.weight": np.ones(embedding_size, "f4")}


@functools.cache
def resnet18():
    """Under torchvision's names, with its classifier."""
    made, before = _Maker(), 64
    made.conv("conv1", 64, 3, 7, 7), made.norm("bn1", 64), made.conv("fc", 1000, 512)
    for stage, block in BLOCKS:
        at, width = f"layer{stage}.{block}.", WIDTHS[stage - 1]
        made.conv(at + "conv1", width, before, 3, 3), made.norm(at + "bn1", width)
        made.conv(at + "conv2", width, width, 3, 3), made.norm(at + "bn2", width)
        if width != before:
            made.conv(at + "downsample.0", width, before, 1, 1), made.norm(at + "downsample.1", width)
        before = width
    return dict(made)


def windows(x, size, stride, fill=0.0):
    x = np.pad(x, [(0, 0), (0, 0), *[(size // 2, size // 2)] * 2], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def _layers(state, epsilon):
    def conv(x, name, stride=1):
        kernel = state[f"{name}.weight"]
        return np.tensordot(windows(x, kernel.shape[-1], stride), kernel, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)

    def norm(x, name):
        def get(key, default=None):
            return np.reshape(state.get(f"{name}.{key}", default), (-1, *[1] * (x.ndim - 2)))

        return (x - get("running_mean")) / np.sqrt(get("running_var") + epsilon) * get("weight", 1) + get("bias", 0)

    return conv, norm


def run_iresnet18(state, x, epsilon=1e-5):
    """`x` is [batch, channels, height, width]."""
    conv, norm = _layers(state, epsilon)

    def prelu(x, name):
        return np.where(x > 0, x, state[f"{name}.weight"][:, None, None] * x)

    x = prelu(norm(conv(x, "conv1"), "bn1"), "prelu")
    for stage, block in BLOCKS:
        at, stride = f"layer{stage}.{block}.", 1 if block else 2
        y = prelu(norm(conv(norm(x, at + "bn1"), at + "conv1"), at + "bn2"), at + "prelu")
        if at + "downsample.0.weight" in state:
            x = norm(conv(x, at + "downsample.0", stride), at + "downsample.1")
        else:
            x = x[:, :, ::stride, ::stride]
        x = x + norm(conv(y, at + "conv2", stride), at + "bn3")
    return norm(norm(x, "bn2").reshape(len(x), -1) @ state["fc.weight"].T + state["fc.bias"], "features")


def run_resnet18(state, x):
    conv, norm = _layers(state, 1e-5)
    x = windows(norm(conv(x, "conv1", 2), "bn1").clip(0), 3, 2, -np.inf).max(axis=(4, 5))
    for stage, block in BLOCKS:
        at, stride = f"layer{stage}.{block}.", 2 if stage > 1 and not block else 1
        y = norm(conv(norm(conv(x, at + "conv1", stride), at + "bn1").clip(0), at + "conv2"), at + "bn2")
        x = (y + (norm(conv(x, at + "downsample.0", 2), at + "downsample.1") if stride > 1 else x)).clip(0)
    return x.mean(axis=(2, 3))


def as_adaface(state):
    """Returns the weights that AdaFace's network has, under insightface's names and under its own."""
    kept = {
        name: array
        for name, array in state.items()
        if not name.startswith(("layer1.0.downsample", "features.weight", "features.bias"))
    }
    layers = {"conv1": "input_layer.0", "bn1": "input_layer.1", "prelu": "input_layer.2"}
    layers |= {"bn2": "output_layer.0", "fc": "output_layer.3", "features": "output_layer.4"}
    for number, (stage, block) in enumerate(BLOCKS):
        for position, layer in enumerate(["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"]):
            layers[f"layer{stage}.{block}.{layer}"] = f"body.{number}.res_layer.{position}"
        layers |= {f"layer{stage}.{block}.downsample.{at}": f"body.{number}.shortcut_layer.{at}" for at in (0, 1)}
    return kept, {f"{layers[name.rpartition('.')[0]]}.{name.rpartition('.')[2]}": kept[name] for name in kept}


def prefixed(prefix, state):
    return {prefix + name: array for name, array in state.items()}


def save_like_torch(path, content):
    """Writes what `torch.save` does. Our own names stand in for PyTorch's until the pickle is written."""
    storages = []

    class Pickler(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            storages.append(value := np.array(value, order="C"))
            strides = tuple(stride // value.itemsize for stride in value.strides)
            return _rebuild_tensor_v2, (_Storage(len(storages) - 1), 0, value.shape, strides, False, {})

        def persistent_id(self, value):
            if isinstance(value, _Storage):
                kind = FloatStorage if storages[value].dtype == np.float32 else LongStorage
                return "storage", kind, str(int(value)), "cuda:0", storages[value].size

    Pickler(buffer := io.BytesIO(), protocol=2).dump(content)
    pickled = buffer.getvalue().replace(f"{__name__}\n_rebuild".encode(), b"torch._utils\n_rebuild")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled.replace(f"{__name__}\n".encode(), b"torch\n"))
        for number, array in enumerate(storages):
            archive.writestr(f"archive/data/{number}", array.tobytes())
    return path


def _rebuild_tensor_v2(): ...


class _Storage(int): ...


class FloatStorage: ...


class LongStorage: ...


def made_up_weights(model, frame=None, **scaling):
    """Returns weights for any of our backbones, without compiling its initialisers."""
    model, frame = {"embedding_size": 8, "width": 4, "dropout": 0.2, "dtype": "float32"} | model, frame or Frame(16)
    made = _Maker()
    for name, shape in expected_shapes(model, frame.shape).items():
        bound = float(np.sqrt(3 / np.prod(shape[:-1]))) if name.endswith("kernel") else 0.3
        made[name] = made.uniform(*((0.5, 1.5) if name.endswith(("scale", "var")) else (-bound, bound)), *shape)
    return Weights("made up", "fairjax", model, dict(made), Preprocessing(frame, **scaling))


def lowest_cosine(first, second):
    return np.min(np.sum(first * second, axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1))


def save_run(folder, weights):
    """Writes the file in which a run keeps its backbone."""
    folder.mkdir(exist_ok=True)
    variables = {kind: {"backbone": tree} for kind, tree in weights.variables.items()}
    save_backbone(folder / MODEL_FILE, variables, ConfigDict(weights.model), weights.preprocessing)
    return folder


def save_vit(folder, kind, *, width=12, grid=3, patch=4, **config):
    """Writes a two-block `vit` or `dinov2` as transformers does, and returns its tensors without their prefix."""
    made, is_dino = _Maker(), kind == "dinov2"

    def layer(name, *shape):
        made.conv(name, *shape) if len(shape) > 1 else made.update({f"{name}.weight": made.uniform(0.5, 1.5, *shape)})
        made[f"{name}.bias"] = made.uniform(-0.3, 0.3, shape[0])

    layer("embeddings.patch_embeddings.projection", width, 3, patch, patch), layer("layernorm", width)
    made["embeddings.cls_token"] = made.uniform(-1, 1, 1, 1, width)
    made["embeddings.position_embeddings"] = made.uniform(-1, 1, 1, 1 + grid**2, width)
    for at in ("encoder.layer.0.", "encoder.layer.1."):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{at}attention.{name}", width, width)
        shapes = (width,), (width,), (2 * width, width), (width, 2 * width)
        for name, shape in zip(VIT_LAYERS[kind], shapes, strict=True):
            layer(at + name, *shape)
        made.update({f"{at}layer_scale{n}.lambda1": made.uniform(0.2, 1, width) for n in (1, 2) if is_dino})
    folder.mkdir(exist_ok=True)
    stored = dict(made) if is_dino else prefixed("vit.", made) | {"classifier.bias": np.zeros(5, np.float32)}
    safetensors.numpy.save_file(stored, folder / MODEL_FILE)
    config = {"model_type": kind, "num_hidden_layers": 2, "num_attention_heads": 3, "layer_norm_eps": 0.01} | config
    (folder / "config.json").write_text(json.dumps(config))
    return dict(made)
