"""The recipe of UOWReg's authors against a reference in PyTorch and Pillow. Skipped without PyTorch."""

import math

import jax
import numpy as np
import optax
import pytest
from flax import traverse_util
from PIL import Image
from scipy import special, stats

from fairjax.config.loading import load_config
from fairjax.data.experiments.colored_mnist import ColoredDigits
from fairjax.data.pipeline.views import DigitViews, EngravingViews
from fairjax.methods.method import build_method
from fairjax.settings import from_config
from fairjax.training.devices import build_mesh
from fairjax.training.layout import Layout
from fairjax.training.optimizer import build_optimizer, build_schedule
from fairjax.training.settings import RunSettings
from fairjax.training.state import initial_state
from fairjax.training.step import TrainStep

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

RANDOM = np.random.default_rng(0)
STROKES = RANDOM.integers(0, 256, (1, 28, 28), np.uint8)
RED = np.pad(STROKES[0, ..., None] / np.float32(255), ((0, 0), (0, 0), (0, 2)))


def views_of(name, kind):
    config = load_config(name)
    return from_config(kind, config, "data.augment", size=config.data.image_size)


def on_canvas(image):
    return functional.pad(torch.tensor(image).permute(2, 0, 1)[None], (7, 7, 7, 7))


def resized(canvas):
    return functional.interpolate(canvas, 32, mode="bilinear", align_corners=True)[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("seed", range(3))
def test_a_digit_view_is_warped_then_relit_then_resized_by_its_corners(seed):
    key = jax.random.key(seed)
    turn, down, right, shear, brightness, contrast = jax.random.uniform(key, (6,), minval=-1).tolist()
    cos, sin = np.cos(np.radians(20 * turn)), np.sin(np.radians(20 * turn))
    forwards = np.eye(3)
    forwards[:2, :2] = 1.4 * np.array([[cos, sin], [-sin, cos]]) @ [[1, np.tan(np.radians(10 * shear))], [0, 1]]
    forwards[:2, 2] = 0.4 * right, 0.4 * down  # The canvas spans -1 to 1.
    backwards = torch.tensor(np.linalg.inv(forwards)[None, :2], dtype=torch.float32)
    grid = functional.affine_grid(backwards, (1, 3, 42, 42), align_corners=False)
    canvas = functional.grid_sample(on_canvas(RED), grid, align_corners=False)
    canvas = ((canvas + 0.4 * brightness).clamp(0, 1) * (1 + 0.4 * contrast)).clamp(0, 1)
    np.testing.assert_allclose(jax.jit(views_of("uowreg_cmnist", DigitViews))(key, RED), resized(canvas), atol=1e-4)


def test_test_digits_are_resized_by_their_corners_to_within_rounding():
    digits = ColoredDigits(STROKES, np.zeros(1, int), "stroke").framed(32, zoom=1.0, antialias=False)
    np.testing.assert_allclose(digits.read(0) / 255, resized(on_canvas(RED)), atol=0.51 / 255)


@pytest.mark.parametrize("seed", range(3))
def test_an_engraving_is_warped_as_pillow_warps_it(seed):
    key, pixels = jax.random.key(seed), RANDOM.integers(0, 256, (64, 64), np.uint8)
    turn, down, right = (2 * jax.random.uniform(jax.random.split(key)[0], (10,))[:3] - 1).tolist()
    shift = round(11.2 * right), round(11.2 * down)
    expected = Image.fromarray(np.pad(pixels, 24)).rotate(30 * turn, Image.Resampling.BICUBIC, translate=shift)
    views = EngravingViews(112, degrees=30, shift=0.1, light=0, blur=0, noise=0, erase=0, pillow=True)
    found = 255 * jax.jit(views)(key, pixels[..., None] / np.float32(255))[..., 0]
    np.testing.assert_allclose(found, expected, atol=1.01)


class Reference(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv0, self.conv1, self.fc = nn.Conv2d(3, 32, 5), nn.Conv2d(32, 64, 5), nn.Linear(1600, 128)
        self.Dense_0, self.BatchNorm_0, self.Dense_1 = nn.Linear(128, 512), nn.BatchNorm1d(512), nn.Linear(512, 64)

    def forward(self, x):
        for convolution in (self.conv0, self.conv1):
            x = functional.max_pool2d(convolution(x), 2).relu()
        x = self.fc(x.permute(0, 2, 3, 1).flatten(1)).relu()
        return functional.normalize(self.Dense_1(functional.gelu(self.BatchNorm_0(self.Dense_0(x)))))


def mmd(z):
    """From the Gegenbauer series as the authors write it, for d = 64 and t = 4/64."""
    series = sum(np.poly1d(special.gegenbauer(n, 31).coef) * math.exp(-n * (n + 62) / 16) for n in range(12))
    kernel = sum(weight * (z @ z.T) ** power for power, weight in enumerate(series.coef[::-1])) / series(1)
    return (kernel.mean() - 1 / series(1)) / (1 - 1 / series(1))


def reference_loss(network, views, groups, alpha):
    z = torch.stack([network(view) for view in torch.tensor(views).double().permute(1, 0, 4, 2, 3)])
    overall = sum(len(view) * mmd(view) for view in z) / 2
    conditional = sum(sum(groups == group) * mmd(view[groups == group]) for view in z for group in (0, 1)) / 2
    return 0.95 * (1 - (z * z.mean(0)).sum(-1).mean()) + 0.05 * (alpha * overall + (1 - alpha) * conditional)


def in_torch_layout(params):
    """Returns our parameters under the names of `Reference`."""
    arrays = {}
    for (*_, layer, part), value in traverse_util.flatten_dict(jax.device_get(params)).items():
        value = value.transpose(3, 2, 0, 1) if value.ndim == 4 else value.T
        arrays[f"{layer}.{'bias' if part == 'bias' else 'weight'}"] = np.array(value)
    return arrays


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "alpha"), [("uowreg", 0), ("ow", 1)])
def test_a_step_on_digits_moves_the_weights_as_pytorch_does(variant, alpha):
    config = load_config(f"uowreg_cmnist:{variant}")
    method, settings = build_method(config, 10), RunSettings.of(config).optimizer
    optimizer = build_optimizer(settings, build_schedule(settings, 100))
    layout = Layout(build_mesh(devices=1, batch_size=16, batch_norm_scope="global"), (), 10)
    step = TrainStep(method, optimizer, None, layout=layout, parallel="jit", seed=0)
    state = initial_state(
        jax.random.key(0), method=method, optimizer=optimizer, image_shape=(32, 32, 3), keep_best=False
    )

    torch.manual_seed(0)
    network, first = Reference().double(), in_torch_layout(state.params)
    for name, value in first.items():
        assert stats.ks_2samp(value.ravel(), network.get_parameter(name).detach().ravel()).pvalue > 1e-3, name
        network.get_parameter(name).data.copy_(torch.tensor(value))
    adamw = torch.optim.AdamW(network.parameters(), lr=0.25 / 100, weight_decay=5e-4)

    views = np.random.default_rng(0).uniform(-1, 1, (16, 2, 32, 32, 3)).astype(np.float32)
    groups = np.arange(16) // 10
    views[:, 1] *= 0.5  # So that pooling the views in BatchNorm would show.
    state, logs = step(state, {"image": views, "index": np.arange(16), "group": groups[:, None]})
    loss = reference_loss(network, views, groups, alpha)
    loss.backward()
    adamw.step()
    assert float(logs["loss"]) == pytest.approx(loss.item(), rel=1e-6)
    momenta = in_torch_layout(optax.tree.get(state.optimizer, "mu"))
    for name, value in in_torch_layout(state.params).items():
        theirs = network.get_parameter(name)
        gradient = theirs.grad.numpy()
        np.testing.assert_allclose(10 * momenta[name], gradient, atol=1e-4 * np.abs(gradient).max(), err_msg=name)
        clear = np.abs(gradient) > 1e-5  # Adam turns a gradient of zero, give or take rounding, into a whole step.
        np.testing.assert_allclose(value[clear], theirs.detach().numpy()[clear], atol=3e-7, err_msg=name)
