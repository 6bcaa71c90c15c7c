"""The plain code that a user would write in place of a verb. It gives no intervals, checks nothing and draws nothing.

Each function imports what it needs, as its own script would.
"""

from pathlib import Path
from typing import Any

import numpy as np

_BLOCK = 2000


def rates(table: Any) -> dict[str, tuple[float, ...]]:
    """Returns the AUC, the EER, and the FMR and FNMR at the overall FMR of 0.1%, for everyone and by group."""
    from sklearn.metrics import auc, roc_curve

    group = table.group if "group" in table else table.group1.where(table.group1 == table.group2)
    curves = {"": roc_curve(table.same, table.score)}
    curves |= {name: roc_curve(rows.same, rows.score) for name, rows in table.groupby(group)}
    threshold, found = curves[""][2][np.searchsorted(curves[""][0], 0.001)], {}
    for name, (fmr, tar, thresholds) in curves.items():
        at = np.searchsorted(-thresholds, -threshold, "right") - 1
        found[name] = auc(fmr, tar), fmr[np.argmin(np.abs(fmr + tar - 1))], fmr[at], 1 - tar[at]
    return found


def read_table(path: str) -> Any:
    import pandas as pd

    return pd.read_csv(path)


def audit_scores(path: str) -> None:
    print(rates(read_table(path)))


def products(embeddings: np.ndarray) -> None:
    """Computes each pair's product once, and keeps none."""
    block = np.empty((_BLOCK, _BLOCK), np.float32)
    for row in range(0, len(embeddings), _BLOCK):
        for column in range(row, len(embeddings), _BLOCK):
            left, right = embeddings[row : row + _BLOCK], embeddings[column : column + _BLOCK]
            np.matmul(left, right.T, out=block[: len(left), : len(right)])


def all_pairs(path: str) -> None:
    products(np.load(path)["embeddings"])


def copy_arrays(path: str, out: str) -> None:
    np.savez(out, **np.load(path))


def classify(features: Any, *labels: Any) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.neighbors import KNeighborsClassifier

    for label in labels:
        train, test, known, truth = train_test_split(features, label, test_size=0.2, random_state=0)
        for classifier in (LogisticRegression(), KNeighborsClassifier()):
            classifier.fit(train, known).score(test, truth)


def probe(path: str) -> None:
    table = read_table(path)
    classify(table.filter(regex=r"^e\d").to_numpy(np.float32), table.topic, table.gender)


def embed(model: str, folder: str) -> np.ndarray:
    import onnxruntime
    from PIL import Image

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Idle threads spin, which would count against this side.
    session, paths, found = onnxruntime.InferenceSession(model, options), sorted(Path(folder).glob("*/*.jpg")), []
    for start in range(0, len(paths), 8):
        pixels = np.array([Image.open(path) for path in paths[start : start + 8]], np.float32)
        found += session.run(None, {"x0": pixels.transpose(0, 3, 1, 2) / 127.5 - 1})
    return np.concatenate(found)


def resize(folder: str, out: str) -> None:
    from PIL import Image

    with Path(out).open("wb") as file:
        for path in Path(folder).glob("*/*.jpg"):
            Image.open(path).resize((112, 112)).save(file, "JPEG", quality=95)
