"""Trains `uowreg_features` on half of the people in a file, and probes what `fairjax embed` writes for the others.

    python benchmarks/features_protocol.py [FILE.npz --target=NAME --bias=NAME] [--variants=V] [--set FIELD=VALUE ...]

The file needs `embeddings`, `identity` and the two labels. With no file, they are generated. The probe is an RBF
support-vector machine with balanced class weights on standardised features, and every figure is a balanced accuracy on
the unseen half. It is fitted to the other half, or for `bias_unseen` cross-validated by person within the unseen one.
`floor` predicts the bias from the true target. The last line is JSON, with the means.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import timing
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fairjax
from fairjax.jobs.embed import embed_rows
from fairjax.sklearn import UOWReg


def generate(folder: Path) -> Path:
    random = np.random.default_rng(0)
    identity = np.arange(2000) // 2
    bias = identity % 2
    target = bias ^ (random.random(2000) < 0.3)
    causes = np.column_stack([4 * target, 4 * bias, random.normal(size=(2000, 30))])
    embeddings = causes @ random.normal(size=(32, 128)) + 4 * random.normal(size=(2000, 128))
    np.savez(folder / "generated.npz", embeddings=embeddings, identity=identity, target=target, bias=bias)
    return folder / "generated.npz"


def probe() -> Pipeline:
    return make_pipeline(StandardScaler(), SVC(class_weight="balanced"))


def measure(file: Path, seed: int, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    """`seed` draws the halves and seeds the run."""
    arrays = dict(np.load(file))
    people = np.random.default_rng(seed).permutation(np.unique(arrays["identity"]))
    seen = np.isin(arrays["identity"], people[: len(people) // 2])
    features, target, bias = arrays["embeddings"], arrays[arguments.target], arrays[arguments.bias]
    overrides = dict(pair.split("=", 1) for pair in arguments.set)
    if arguments.sklearn:
        model = UOWReg(variants=arguments.variants, overrides=overrides, random_state=seed)
        embedded = model.fit(features[seen], target[seen], sensitive_features=bias[seen]).transform(features)
    else:
        folder.mkdir(parents=True)
        np.savez(folder / "half.npz", **{name: values[seen] for name, values in arrays.items() if values.ndim})
        fields = {"data.path": folder / "half.npz", "data.target": arguments.target, "data.bias": arguments.bias}
        fields |= {"seed": seed, "evaluation.classifiers": "probe"} | overrides
        run = fairjax.train(fairjax.load_config(f"uowreg_features:{arguments.variants}", fields), folder / "run")
        embed_rows(run.model, file, folder / "embedded.npz")
        embedded = np.load(folder / "embedded.npz")["embeddings"]

    def score(features: np.ndarray, labels: np.ndarray) -> float:
        return balanced_accuracy_score(
            labels[~seen], probe().fit(features[seen], labels[seen]).predict(features[~seen])
        )

    figures = {"target": score(embedded, target), "bias": score(embedded, bias)}
    if arguments.folds:
        folds = GroupKFold(arguments.folds).split(embedded[~seen], groups=arrays["identity"][~seen])
        predicted = cross_val_predict(probe(), embedded[~seen], bias[~seen], cv=list(folds))
        figures["bias_unseen"] = balanced_accuracy_score(bias[~seen], predicted)
    return figures | {"floor": score(target[:, None] == np.unique(target), bias)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--target", default="target")
    parser.add_argument("--bias", default="bias")
    parser.add_argument("--variants", default="")
    parser.add_argument("--set", nargs="*", default=[], metavar="FIELD=VALUE", help="fields of the config")
    parser.add_argument("--sklearn", action="store_true", help="fit fairjax.sklearn.UOWReg, which holds out no rows")
    parser.add_argument("--splits", type=int, help="default: 5 for a file, and otherwise 1")
    parser.add_argument("--folds", type=int, default=5, help="for `bias_unseen`; 0 leaves it out")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the runs")
    arguments = parser.parse_args()
    found = []
    with tempfile.TemporaryDirectory() as temporary:
        file = arguments.file or generate(Path(temporary))
        for seed in range(arguments.splits or (5 if arguments.file else 1)):
            found.append(measure(file, seed, Path(arguments.keep or temporary, f"split{seed}"), arguments))
            print(f"split {seed}:", ", ".join(f"{name} {value:.4f}" for name, value in found[-1].items()), flush=True)
    means = {name: float(np.mean([figures[name] for figures in found])) for name in found[0]}
    timing.report(None, splits=len(found), **means)


if __name__ == "__main__":
    main()
