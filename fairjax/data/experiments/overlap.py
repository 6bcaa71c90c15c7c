"""Notices test people whom a model was trained on."""

from collections.abc import Iterable

import numpy as np

from fairjax.doubts import Doubt


def overlap_doubts(trained: Iterable[str], identity: np.ndarray | None, *, same_data: bool) -> list[Doubt]:
    """Compares people by name. Every RecordIO file numbers its people from 0, so numbers count only in `same_data`."""
    tested = set() if identity is None else set(identity.tolist())
    shared = sorted(person for person in tested.intersection(trained) if same_data or not person.isdecimal())
    if not shared:
        return []
    text = (
        f"{len(shared):,} of the {len(tested):,} people tested also occur in training, so the error rates look better "
        "than they are for people the model never saw. Test on others, or rename those who only share a name."
    )
    return [Doubt(text, stops_pass=True, private=f"One is {shared[0]}.")]
