"""Arrays of other libraries, which are known by their methods so that none is imported."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fairjax.errors import InputError


def as_array(values: Any) -> np.ndarray:
    """Takes anything like an array, on any device and with or without a gradient. Uneven rows stay objects."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = list(map(as_array, values))
    try:
        array = np.asarray(values)
    except ValueError:
        return np.fromiter(values, object)
    is_jax_float = array.dtype.kind == "V" and "float" in array.dtype.name
    return array.astype(np.float32) if is_jax_float else array


def _indexes(arguments: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for name, values in arguments.items():
        if isinstance(values, Mapping):
            yield from _indexes(values)
        elif hasattr(values, "iloc"):
            yield name, values.index


def shared_index(**arguments: Any) -> np.ndarray | None:
    """Returns the index of the pandas objects among the arguments, or within them, or None if there are none.

    Two indexes are refused, because pandas would match those rows by label, and NumPy by position.
    """
    found = list(_indexes(arguments))
    for name, index in found[1:]:
        if len(index) != len(found[0][1]):
            raise InputError(f"{found[0][0]!r} has {len(found[0][1]):,} rows, but {name!r} has {len(index):,}.")
        if not index.equals(found[0][1]):
            raise InputError(
                f"{found[0][0]!r} and {name!r} have different indexes, so their rows could be matched by label or by "
                "position. Align one with the other by `.loc[other.index]`, or keep the order with "
                "`.reset_index(drop=True)` on both."
            )
    return np.asarray(found[0][1]) if found else None
