"""BatchNorm of large feature maps, with the PReLU that may follow it, in as few passes over memory as possible.

Differentiating Flax's layer keeps several copies of each map until the backward pass. This keeps only the input.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from fairjax.models.nets.cpu_products import joint_sums
from fairjax.models.nets.layers import MOMENTUM, leaky_relu_by_channel

EPSILON = 1e-5
_PIXELS = (0, 1, 2)
Arrays = tuple[jax.Array, ...]


def _coefficients(
    mean: jax.Array, variance: jax.Array, scale: jax.Array, bias: jax.Array
) -> tuple[jax.Array, jax.Array]:
    factor = scale * jax.lax.rsqrt(variance + EPSILON)
    return factor, bias - mean * factor


def _apply(x: jax.Array, factor: jax.Array, shift: jax.Array, slope: jax.Array | None) -> jax.Array:
    y = x.astype(jnp.float32) * factor + shift
    return (y if slope is None else leaky_relu_by_channel(y, slope)).astype(x.dtype)


def _sums(*terms: jax.Array) -> Arrays:
    """Returns each term's sum over the pixels."""
    if jax.default_backend() != "cpu":
        return tuple(term.sum(_PIXELS) for term in terms)
    # XLA would write each term to memory first. This writes only the sums of short runs of pixels.
    batch, height, width, channels = terms[0].shape
    length = max(length for length in range(1, 9) if height * width % length == 0)
    runs = joint_sums([term.reshape(batch, -1, length, channels) for term in terms])
    return tuple(run.sum((0, 1)) for run in runs)


def _forward(x: jax.Array, scale: jax.Array, bias: jax.Array, slope: jax.Array | None) -> tuple[Arrays, tuple]:
    wide = x.astype(jnp.float32)
    mean, square = (total / (x.size // x.shape[-1]) for total in _sums(wide, wide * wide))
    variance = jnp.maximum(square - mean * mean, 0)
    factor, shift = _coefficients(mean, variance, scale, bias)
    return (_apply(x, factor, shift, slope), mean, variance), (x, mean, variance, factor, shift, slope)


def _backward(saved: tuple, gradients: Arrays) -> tuple[jax.Array | None, ...]:
    x, mean, variance, factor, shift, slope = saved
    wide, outer = x.astype(jnp.float32), gradients[0].astype(jnp.float32)
    inner = outer if slope is None else jnp.where(wide * factor + shift >= 0, outer, slope * outer)
    inverse, count = jax.lax.rsqrt(variance + EPSILON), x.size // x.shape[-1]
    terms = [inner, inner * wide]
    if slope is not None and jax.default_backend() == "cpu":
        terms.append(jnp.minimum(wide * factor + shift, 0) * outer)
    for_bias, moment, for_slope, *_ = *_sums(*terms), None
    for_scale = (moment - mean * for_bias) * inverse
    if slope is not None and for_slope is None:
        # XLA fuses at most two such sums on a GPU. The barrier moves the third into the pass that writes x's gradient.
        shift, for_scale, for_bias = jax.lax.optimization_barrier((shift, for_scale, for_bias))
        y = wide * factor + shift
        inner, for_slope = jnp.where(y >= 0, outer, slope * outer), (jnp.minimum(y, 0) * outer).sum(_PIXELS)
    spread = factor * inverse * for_scale / count
    for_x = inner * factor - wide * spread + (mean * spread - factor * for_bias / count)
    return for_x.astype(x.dtype), for_scale, for_bias, for_slope


@jax.custom_vjp
def _normalize(x: jax.Array, scale: jax.Array, bias: jax.Array, slope: jax.Array | None) -> Arrays:
    """Returns the result, and the batch's mean and variance, through which no gradient flows."""
    return _forward(x, scale, bias, slope)[0]


_normalize.defvjp(_forward, _backward)


class FeatureNorm(nn.Module):
    """`layers.batch_norm` of [batch, height, width, channels], with the same variables. Sums are in float32."""

    train: bool

    @nn.compact
    def __call__(self, x: jax.Array, slope: jax.Array | None = None) -> jax.Array:
        """Normalises `x`, then multiplies each channel's negative values by its `slope`, if there is one."""
        shape = x.shape[-1:]
        scale, bias = self.param("scale", nn.initializers.ones, shape), self.param("bias", nn.initializers.zeros, shape)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        variance = self.variable("batch_stats", "var", jnp.ones, shape)
        if not self.train or self.is_initializing():
            return _apply(x, *_coefficients(mean.value, variance.value, scale, bias), slope)
        y, *measured = _normalize(x, scale, bias, slope)
        for running, value in zip((mean, variance), measured, strict=True):
            running.value = MOMENTUM * running.value + (1 - MOMENTUM) * value
        return y


class Slopes(nn.Module):
    """The parameters of a PReLU: one slope a channel."""

    @nn.compact
    def __call__(self, channels: int) -> jax.Array:
        return self.param("slope", nn.initializers.constant(0.25), (channels,))
