"""What a file of embeddings holds beside them: the images that gave none, and the pairs to compare.

Such an image has no row in `embeddings` or in the labels, so no reader can take it for an embedding. It has one in
`failed/cause`, in `failed/row` (its position among all the images) and in `failed/labels/<name>`. The arrays
`pairs/rows`, `pairs/same`, `pairs/folds` and `pairs/parts` are the fields of `Pairs`, and count all the images.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fairjax.labels.pairs import Pairs


def embedding_arrays(
    embeddings: np.ndarray,
    labels: Mapping[str, np.ndarray],
    causes: Sequence[str] | np.ndarray,
    pairs: Pairs | None = None,
) -> dict[str, np.ndarray]:
    """Returns the arrays for `write_embeddings`.

    Args:
        embeddings: [embedded images, D].
        labels: by name, such as `path` and `identity`, a value for every image, embedded or not.
        causes: for every image, why it gave no embedding (see `data.failures`), or "" if it gave one.
        pairs: a list of comparisons among all the images.
    """
    reasons = np.array(list(causes), str)
    failed = reasons != ""
    assert len(embeddings) == np.sum(~failed)
    arrays = {"embeddings": embeddings, **{name: values[~failed] for name, values in labels.items()}}
    if failed.any():
        arrays |= {"failed/cause": reasons[failed], "failed/row": np.flatnonzero(failed)}
        arrays |= {f"failed/labels/{name}": values[failed] for name, values in labels.items()}
    if pairs is not None:
        arrays |= {f"pairs/{name}": values for name, values in vars(pairs).items() if values is not None}
    return arrays
