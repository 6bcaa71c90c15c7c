"""Control over which operations XLA fuses."""

from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def materialized(x: Any) -> Any:
    """Makes XLA write `x` to memory here. A copy that XLA fuses with the next reshape is ten times slower."""
    return set_xla_metadata(jax.jit(lambda x: x)(x), inlineable="false")
