import json

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
import scipy.special

import fairjax
from fairjax.errors import InputError
from fairjax.jobs.export import export_model
from fairjax.models.nets.vit import bicubic_matrix
from fairjax.models.sources import load_weights
from tests.checkpoints import VIT_LAYERS, save_vit

# PyTorch 2.13's interpolate(mode="bicubic") of the rows of a 3 × 3 identity, to 5 and to 2 points.
PYTORCH = {
    5: [[1.096, -0.096, 0.0], [0.612, 0.46, -0.072], [0.0, 1.0, 0.0], [-0.072, 0.46, 0.612], [0.0, -0.096, 1.096]],
    2: [[0.7734375, 0.26171875, -0.03515625], [-0.03515625, 0.26171875, 0.7734375]],
    3: np.eye(3),
}


def run_vit(state, kind, x):
    """The class token and the patch tokens of one image [height, width, 3], a head and a patch at a time."""

    def dense(x, name):
        return x @ state[f"{name}.weight"].reshape(-1, x.shape[-1]).T + state[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
        return x * state[f"{name}.weight"] + state[f"{name}.bias"]

    positions, resize = state["embeddings.position_embeddings"][0], np.array(PYTORCH[len(x) // 4])
    tokens = [state["embeddings.cls_token"][0, 0] + positions[0]]
    for row, column in np.ndindex(len(resize), len(resize)):
        patch = x[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].transpose(2, 0, 1).ravel()
        position = np.kron(resize[row], resize[column]) @ positions[1:]
        tokens.append(dense(patch, "embeddings.patch_embeddings.projection") + position)
    x = np.array(tokens)
    for at in ("encoder.layer.0.", "encoder.layer.1."):
        norm1, norm2, fc1, fc2 = (at + name for name in VIT_LAYERS[kind])
        parts = (dense(norm(x, norm1), f"{at}attention.attention.{name}") for name in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, 3) for part in parts), strict=True)
        mixed = np.hstack([scipy.special.softmax(query @ key.T / 2, axis=1) @ value for query, key, value in heads])
        x = x + dense(mixed, at + "attention.output.dense") * state.get(at + "layer_scale1.lambda1", 1)
        hidden = dense(norm(x, norm2), fc1)
        x = x + dense(hidden * scipy.special.ndtr(hidden), fc2) * state.get(at + "layer_scale2.lambda1", 1)
    return norm(x, "layernorm")


def pattern(size):
    return (np.arange(size * size * 3).reshape(size, size, 3) * 7 % 251).astype(np.uint8)


@pytest.mark.parametrize("size", PYTORCH)
def test_positions_are_resized_as_in_pytorch(size):
    np.testing.assert_allclose(bicubic_matrix(size, 3), PYTORCH[size], atol=1e-6)


def test_a_vit_has_the_size_and_the_scaling_of_its_image_processor(tmp_path):
    state = save_vit(tmp_path, "vit")
    processor = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.6, 0.5, 0.4], "size": {"height": 9, "width": 9}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    expected = run_vit(state, "vit", (pattern(9) / 255 - processor["image_mean"]) / processor["image_std"])
    np.testing.assert_allclose(fairjax.load_model(tmp_path).embed([pattern(9)]), expected[:1], atol=1e-5)


@pytest.mark.parametrize("kind", ["vit", "dinov2"])
def test_the_names_of_transformers_5_mean_the_same(tmp_path, kind):
    state = save_vit(tmp_path, kind)
    wanted = load_weights(str(tmp_path)).arrays
    renamed = {"attention.query": "q_proj", "attention.key": "k_proj", "attention.value": "v_proj"}
    renamed |= {
        "attention.output.dense": "attention.o_proj",
        "intermediate.dense": "mlp.fc1",
        "output.dense": "mlp.fc2",
    }
    for old, new in (renamed | ({"encoder.layer.": "layers."} if kind == "vit" else {})).items():
        state = {name.replace(old, new): array for name, array in state.items()}
    safetensors.numpy.save_file(state, tmp_path / "model.safetensors")
    np.testing.assert_equal(load_weights(str(tmp_path)).arrays, wanted)


def test_dinov2_runs_at_another_size_and_exports(tmp_path):
    state = save_vit(tmp_path, "dinov2")
    expected = run_vit(state, "dinov2", (pattern(20) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    model = fairjax.load_model(tmp_path, image_size=20)
    np.testing.assert_allclose(model.embed([pattern(20)]), expected[:1], atol=1e-5)
    exported, _ = export_model(model, tmp_path / "out.onnx")
    np.testing.assert_allclose(exported(pattern(20)[None]), expected[:1], atol=1e-4)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"hidden_act": "relu"}, "hidden_act='relu'"),
        ({"model_type": "deit"}, "model_type='deit'"),
        ({"num_attention_heads": 5}, "5 heads do not divide"),
        ({"num_hidden_layers": 1}, "block1.* is left over"),
        (None, "config.json.*save_pretrained"),
    ],
)
def test_another_kind_of_vit_is_refused(tmp_path, config, message):
    save_vit(tmp_path, "vit", **config or {})
    if config is None:
        (tmp_path / "config.json").unlink()
    with pytest.raises(InputError, match=message):
        fairjax.load_model(tmp_path)


# The first features of the class token for `pattern(112)`, from transformers 5.27.1.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("facebook/dinov2-small", [0.682889, 0.541202, 0.918239, -1.312834]),
        ("google/vit-base-patch16-224", [-0.727735, -0.933183, 0.466486, 0.000385]),
    ],
)
def test_published_weights_give_what_transformers_gives(name, expected):
    cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip(f"{name} has not been downloaded")
    embedding = fairjax.load_model(cached, image_size=112).embed([pattern(112)])[0]
    np.testing.assert_allclose(embedding[:4], expected, atol=1e-4)
