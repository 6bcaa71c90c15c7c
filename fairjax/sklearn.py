"""Transformers for scikit-learn. They fit in memory, with the code of `uowreg_features` and of `fairjax debias fit`."""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fairjax.audit.verification.embeddings import per_image
from fairjax.data.images import RowFrame
from fairjax.debias.fitting import FMR, fit_map
from fairjax.errors import InputError, check_range, format_names
from fairjax.labels.categories import is_measurement
from fairjax.labels.columns import Columns
from fairjax.labels.features import NO_VALUE, find_features
from fairjax.labels.memory import Labels, Values, is_frame, name_of, named_labels
from fairjax.labels.sources import Source, embedding_columns, read_vectors
from fairjax.labels.tables.arrays import as_array, shared_index
from fairjax.settings import from_config

__all__ = ["Debias", "UOWReg"]

_logger = logging.getLogger(__name__)


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    # With metadata routing on, `fit` gets the attributes without a call of `set_fit_request`.
    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _read(self, X: Values, *, reset: bool, **limits: int) -> Values:
        """Returns a finite array, or a table if `fit` had one. scikit-learn would refuse its text and a new order."""
        X = as_array(X) if hasattr(X, "detach") else X
        if reset:
            self._columns = Columns.of(X, "X").names if is_frame(X) else []
        else:
            check_is_fitted(self, "_n_features_out")
        if not self._columns:
            return validate_data(self, X, reset=reset, ensure_min_samples=2 if reset else 1, **limits)
        if not is_frame(X):
            validate_data(self, array := check_array(X, dtype=None), reset=False, skip_check_array=True)
            return pa.table(list(array.T), names=self._columns)
        return validate_data(self, X, skip_check_array=True) if reset else X


class UOWReg(_Transformer):
    """Learns a few features from which the sensitive ones are hard to read, and which keep what predicts `y`.

    It trains the config `uowreg_features` on all the rows that it is given. New rows need no labels.

    ```python
    model = make_pipeline(UOWReg(), SVC())
    model.fit(X, y, uowreg__sensitive_features=gender)
    model.predict(X_new)
    ```

    With scikit-learn's metadata routing on, pass `sensitive_features=gender` to the pipeline or the search itself.

    A bias rarely goes wholly, and `fit` does not measure what is left. Check the output for unseen rows with
    `fairjax.probe`. A search that scores only accuracy will choose the weight that removes least.

    Args:
        embedding_size: the number of outputs, from 3. `method.t` is scaled to suit it. None keeps the config's.
        weight: `method.weight`. A higher one removes more of the bias, and of the target. None keeps the config's.
        decouple: draw batches in which `y` is independent of the sensitive features, which aims at equalized odds.
            False ignores `y`, and aims at demographic parity. A regression needs that.
        variants: those of the config, such as `leace` or `ow`.
        overrides: any of its fields, as `load_config` takes them. They outrank the other arguments.
        random_state: the seed, a whole number.
    """

    def __init__(
        self,
        embedding_size: int | None = None,
        *,
        weight: float | None = None,
        decouple: bool = True,
        variants: str = "",
        overrides: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.embedding_size, self.weight, self.decouple = embedding_size, weight, decouple
        self.variants, self.overrides, self.random_state = variants, overrides, random_state

    def _config(self, data: Mapping[str, Any]) -> Any:
        from fairjax.config.loading import load_config

        spec, fields = f"uowreg_features:{self.variants}", {"seed": self.random_state, **data}
        if self.weight is not None:
            fields["method.weight"] = self.weight
        if self.embedding_size is not None:
            check_range("embedding_size", self.embedding_size, at_least=3)
            fields["model.embedding_size"], recipe = self.embedding_size, load_config(spec)
            if "t" in recipe.method and not recipe.method.projector:
                fields["method.t"] = recipe.method.t * recipe.model.embedding_size / self.embedding_size
        return load_config(spec, {**fields, **(self.overrides or {})})

    def fit(self, X: Values, y: Values = None, *, sensitive_features: Labels = None) -> Self:
        """Trains the encoder.

        Args:
            X: an array of numbers, or a DataFrame, whose text becomes one-hot features. A column that has the name
                of `y` or of a sensitive feature is left out, as are people's names and row counters.
            y: each row's class, for `decouple`. It may be left out.
            sensitive_features: what to remove: an array, a Series, or a DataFrame of several attributes.
                A measurement such as age goes into five bins.
        """
        # These bring JAX, which `Debias` does without.
        from fairjax.data.experiments.features import FeatureSettings, feature_data
        from fairjax.training.in_memory import train_in_memory

        shared_index(X=X, y=y, sensitive_features=sensitive_features)
        X, bias = self._read(X, reset=True), named_labels(sensitive_features, "sensitive_features")
        if not bias:
            raise InputError(
                "UOWReg needs the attributes to remove. Pass sensitive_features=… to its fit, or "
                "uowreg__sensitive_features=… to that of a Pipeline without metadata routing."
            )
        target = {name_of(y, "the target"): y} if self.decouple and y is not None else {}
        config = self._config({"data.path": "X", "data.bias": list(bias), "data.target": next(iter(target), "")})
        settings = from_config(FeatureSettings, config, "data")
        own = Columns.of(X, "X") if self._columns else Columns("X", len(X))
        labels = {name: per_image(name, values, own.size) for name, values in (bias | target).items()}
        source = Source(own.plus(Columns.of(labels, "X")), None if self._columns else X)
        if any(is_measurement(column) and column.holds_fractions for column in source.columns.find_all(*target)):
            raise InputError("y is a measurement, not a class. Sort it into bins, or set decouple=False to ignore it.")
        chosen = settings.features or (["*"] if self._columns else [])
        features = find_features(source, settings.people, chosen=chosen, ignored=settings.ignore)
        if self._columns:
            own.members[0].require(features.kept, f"{NO_VALUE} or infinite. Fill it in, as with SimpleImputer.")
            if unused := [name for name in own.names if name not in features.rows.reading.features]:
                _logger.warning(f"These columns of X are no features, and are left out: {format_names(unused)}.")
        data = feature_data(config, features, None)
        self.weights_, warnings = train_in_memory(config, data)
        for warning in (*data.doubts, *warnings):
            _logger.warning(warning)
        self._features = features.rows.reading.features
        self._n_features_out = config.model.embedding_size or features.values.shape[1]
        return self

    def transform(self, X: Values) -> np.ndarray:
        """Returns float32 [rows, embedding_size]. A DataFrame's columns are matched by name."""
        import jax.numpy as jnp

        from fairjax.models.embedder import read_rows

        X, frame = self._read(X, reset=False), self.weights_.frame
        assert isinstance(frame, RowFrame)
        if self._columns and not frame.columns:  # The features are one column of lists.
            X = read_vectors([Columns.of(X, "X")[self._features[0]]])
        return np.array(self.weights_.apply(self.weights_.variables, jnp.asarray(read_rows(X, frame))))


class Debias(_Transformer):
    """Maps a face model's embeddings so that one threshold gives groups more even false match rates.

    It fits the map of `fairjax debias fit`, which needs a few thousand people like those whom the model will meet.

    ```python
    repair = Debias().fit(embeddings, identity, sensitive_features=group)
    gallery, probes = repair.transform(gallery), repair.transform(probes)
    ```

    If the repair is not shown to help held-out people, `fit` warns, and the map changes no cosine. Otherwise scores
    change, so choose a new threshold, and audit on other people. `map_` is the fitted `DebiasMap`.

    Args:
        fmr: the overall false match rate at which the map will be used.
        random_state: the seed that picks the held-out people, a whole number.
    """

    def __init__(self, *, fmr: float = FMR, random_state: int = 0) -> None:
        self.fmr, self.random_state = fmr, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Values, y: Values, *, sensitive_features: Values = None) -> Self:
        """Checks the repair on held-out people, and fits it to everyone if it passes.

        Args:
            X: the embeddings, and no other column.
            y: who each one shows.
            sensitive_features: each one's group, empty where it is unknown. Without it, groups are found.
        """
        if y is None:
            raise InputError("Debias requires y to be passed, but the target y is None. Give each row's identity.")
        shared_index(X=X, y=y, sensitive_features=sensitive_features)
        X = self._read(X, reset=True, ensure_min_features=2)
        self.map_ = fit_map(X, y, sensitive_features, seed=self.random_state, fmr=self.fmr)
        numbered = embedding_columns(Columns.of(X, "X")) if self._columns else []
        self._order = [column.name for column in numbered] or self._columns
        self._n_features_out = self.map_.size
        return self

    def transform(self, X: Values) -> np.ndarray:
        """Returns float32 rows of length 1. A DataFrame's columns are matched by name."""
        X = self._read(X, reset=False)
        if self._columns:
            columns = Columns.of(X, "X")
            X = read_vectors([columns[name] for name in self._order])
        return np.asarray(self.map_.apply(X))
