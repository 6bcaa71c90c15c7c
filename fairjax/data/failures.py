"""Why an image gave no embedding. These words are stored in files, so they must not change."""

import collections
from collections.abc import Sequence

UNREADABLE = "unreadable"
NO_LANDMARKS = "no landmarks"
NO_FACE = "no face"
SEVERAL_FACES = "several faces"
MODEL_FAILED = "the model failed"
# With these causes the system saw the image and refused it, so it is known to reject every pair of that image.
REFUSALS = (NO_FACE, SEVERAL_FACES)
# These are results, not damage, so no limit applies to them.
FACELESS = (*REFUSALS, NO_LANDMARKS)


def as_cause(fault: str) -> str:
    """Returns the cause to store, given the message of an `UnreadableImage`, or "" if there was none."""
    return fault if fault in ("", *FACELESS) else f"{UNREADABLE}: {fault}"


def describe_failures(causes: Sequence[str], names: Sequence[str]) -> str:
    """Counts the images by their cause, with an example of each. An image that did not fail has ""."""
    by_kind = collections.defaultdict(list)
    for cause, name in zip(causes, names, strict=True):
        if cause:
            by_kind[cause.partition(":")[0]].append(name)
    kinds = "; ".join(f"{kind}: {len(own):,}, such as {own[0]}" for kind, own in by_kind.items())
    return f"{sum(map(len, by_kind.values())):,} of {len(names):,} images failed ({kinds})." if kinds else ""
