import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fairjax.models.nets import cpu_convolution
from fairjax.models.nets.iresnet import IBlock
from fairjax.models.nets.layers import convolution

pytestmark = pytest.mark.cpu_only


@pytest.fixture(autouse=True)
def small_layers_count(monkeypatch):
    monkeypatch.setattr(cpu_convolution, "MIN_PRODUCTS", 0)


def case(side, stride, height, width, channels):
    """Returns an input, a kernel, and a gradient for the output."""
    random = np.random.default_rng(0)
    output = 4, -(-height // stride), -(-width // stride), 11
    shapes = (4, height, width, channels), (side, side, channels, 11), output
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def ours(x, kernel, gradient, stride, dtype=jnp.float32):
    layer = convolution(kernel.shape[-1], len(kernel), stride, dtype=dtype)
    y, backward = jax.vjp(lambda x, kernel: layer.apply({"params": {"kernel": kernel}}, x), x, kernel)
    return y, *backward(gradient.astype(dtype))


def by_definition(x, kernel, gradient, stride):
    """Returns the output and both gradients in float64, one position of the kernel at a time."""
    half, (_, rows, columns, _) = len(kernel) // 2, gradient.shape
    padded = np.pad(x.astype(float), [(0, 0), (half, half), (half, half), (0, 0)])
    y, for_x, for_kernel = np.zeros(gradient.shape), np.zeros(padded.shape), np.zeros(kernel.shape)
    for i, j in np.ndindex(kernel.shape[:2]):
        seen = np.s_[:, i : i + stride * rows : stride, j : j + stride * columns : stride]
        y += padded[seen] @ kernel[i, j]
        for_x[seen] += gradient @ kernel[i, j].T.astype(float)
        for_kernel[i, j] = np.einsum("bhwc,bhwk->ck", padded[seen], gradient)
    return y, for_x[:, half : half + x.shape[1], half : half + x.shape[2]], for_kernel


def assert_close(results, expected, tolerance=2e-5):
    for result, reference in zip(results, expected, strict=True):
        atol = tolerance * np.abs(reference).max()
        np.testing.assert_allclose(np.asarray(result, float), reference, rtol=0, atol=atol, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("side", "stride", "height", "width", "channels"),
    [
        (3, 1, 8, 12, 10),  # Whole tiles.
        (3, 1, 7, 5, 10),
        (3, 1, 1, 2, 10),
        (3, 1, 5, 6, 3),  # No tiles.
        (3, 2, 8, 7, 5),
        (3, 2, 5, 2, 5),
        (3, 3, 9, 7, 2),
        (1, 1, 3, 4, 5),
        (1, 2, 5, 4, 5),
        (7, 2, 10, 9, 3),
    ],
)
def test_values_and_gradients_are_a_convolutions(side, stride, height, width, channels):
    arrays = case(side, stride, height, width, channels)
    assert_close(jax.jit(ours, static_argnums=3)(*arrays, stride), by_definition(*arrays, stride))


@pytest.mark.slow
@pytest.mark.parametrize(("stride", "many_channels"), [(1, 10), (1, 100), (2, 10)], ids=["2×2", "4×4", "patches"])
def test_bfloat16_loses_little_more_than_its_own_rounding(monkeypatch, stride, many_channels):
    monkeypatch.setattr(cpu_convolution, "_MANY_CHANNELS", many_channels)
    arrays = case(3, stride, 7, 5, 10)
    results = jax.jit(lambda *arrays: ours(*arrays, stride, jnp.bfloat16))(*arrays)
    assert results[0].dtype == jnp.bfloat16
    assert_close(results, by_definition(*arrays, stride), 1e-2)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_sharded_batch_exchanges_only_the_kernels_gradient(stride):
    arrays, mesh = case(3, stride, 7, 6, 10), Mesh(jax.devices(), ("data",))
    rows, whole = NamedSharding(mesh, PartitionSpec("data")), NamedSharding(mesh, PartitionSpec())
    step = jax.jit(lambda *arrays: ours(*arrays, stride), in_shardings=(rows, whole, rows)).lower(*arrays).compile()
    assert re.findall(r" (all-\w+|all-to-all|collective-\w+)\(", step.as_text()) == ["all-reduce"]
    assert_close(step(*arrays), by_definition(*arrays, stride))


@pytest.mark.parametrize("stride", [1, 2])
def test_under_pmap(stride):
    x, kernel, gradient = arrays = case(3, stride, 7, 6, 10)
    y, for_x, for_kernel = jax.pmap(lambda x, g: ours(x, kernel, g, stride))(x[:, None], gradient[:, None])
    results = np.concatenate(np.asarray(y)), np.concatenate(np.asarray(for_x)), np.asarray(for_kernel).sum(axis=0)
    assert_close(results, by_definition(*arrays, stride))


@pytest.mark.parametrize(("backend", "least", "plain"), [("cpu", 0, False), ("cpu", 10**6, True), ("gpu", 0, True)])
def test_only_large_layers_on_a_cpu_leave_the_plain_operation(monkeypatch, backend, least, plain):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(cpu_convolution, "MIN_PRODUCTS", least)
    traced = str(jax.make_jaxpr(lambda *arrays: ours(*arrays, 1))(*case(3, 1, 7, 5, 10)))
    assert traced.count("conv_general_dilated") == (3 if plain else 0)


def test_a_residual_block_on_four_devices_has_the_plain_gradients(monkeypatch):
    random, block = np.random.default_rng(0), IBlock(10, 2, jnp.float32)
    x = random.standard_normal((4, 6, 6, 10), np.float32)
    shapes = jax.eval_shape(lambda: block.init(jax.random.key(0), x, train=True))
    variables = jax.tree.map(lambda leaf: random.standard_normal(leaf.shape, np.float32), shapes)

    def gradients(x):
        def loss(variables, x):
            return jnp.sin(block.apply(variables, x, train=True, mutable=True)[0]).sum()

        step = jax.jit(jax.grad(loss), compiler_options=cpu_convolution.step_options()).lower(variables, x).compile()
        assert not re.search("all-gather|all-to-all|collective-permute", step.as_text())
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(step(variables, x))]).astype(float)

    sharded = gradients(jax.device_put(x, NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))))
    monkeypatch.setattr(cpu_convolution, "MIN_PRODUCTS", 10**9)
    assert_close([sharded], [gradients(x)], 1e-4)
