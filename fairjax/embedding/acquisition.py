"""One model's pass over some images: each gives an embedding, or a cause of failure."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from fairjax.data.dataset import Dataset, digest, has_image
from fairjax.data.experiment import Batch
from fairjax.data.experiments.evaluation_sets import open_images, open_test_set
from fairjax.data.failures import MODEL_FAILED, UNREADABLE, as_cause, describe_failures
from fairjax.data.formats.landmarks import landmark_files
from fairjax.data.pipeline.alignment import AlignedSource
from fairjax.data.pipeline.content_hash import image_hashes
from fairjax.data.pipeline.detection import DetectedSource
from fairjax.data.pipeline.loader import ordered_batches, read_causes
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.data.verification import VerificationTask
from fairjax.doubts import Doubt
from fairjax.embedding.conditions import CONDITIONS, measure_conditions
from fairjax.embedding.feeding import check_feeding
from fairjax.embedding.function import FunctionModel
from fairjax.embedding.models import PROBE_VALUES, Model, model_facts, signature_of
from fairjax.embedding.own_runs import training_doubts
from fairjax.embedding.request import ImageRequest
from fairjax.errors import InputError
from fairjax.evaluators.embedding import embed_batch
from fairjax.files import file_digest
from fairjax.labels.columns import Column, Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import MIRRORED, Provenance
from fairjax.labels.reading import Reading
from fairjax.labels.shards import (
    IMAGE_HASHES,
    IMAGES_FACT,
    Incident,
    Shard,
    incident_doubts,
    listing_sha256,
    shard_rows,
)
from fairjax.outputs.journal import Journal, Part, complete_unsaved

_logger = logging.getLogger(__name__)
# A smaller set has its feeding checked afterwards, which costs nothing. A larger one would waste too much time.
_CHECKED_BEFOREHAND = 2500
_IMAGES_TRIED = 16


@dataclasses.dataclass(frozen=True)
class Acquisition:
    """One model's pass over the images that `request` opened. `doubts` are those of opening them."""

    model: Model
    request: ImageRequest
    dataset: Dataset
    identity: np.ndarray | None
    attributes: Mapping[str, np.ndarray]
    pairs: Pairs | None
    doubts: Sequence[Doubt]
    reading: Reading

    def __post_init__(self) -> None:
        taken = sorted(self.attributes.keys() & {"embeddings", "identity", "path"})
        if taken:
            raise InputError(
                f"The output needs the names {', '.join(taken)}. Rename them in {self.request.table_name}."
            )
        if self.request.shard and self.request.shard[1] > len(self.dataset):
            raise InputError(f"{self.request.data} has only {len(self.dataset):,} images. Ask for fewer shards.")

    @classmethod
    def of_images(cls, model: Model, request: ImageRequest) -> Self:
        """Opens every image."""
        found = open_images(
            request.data, model.frame, groups=request.groups, landmarks=request.landmarks, rules=request.rules
        )
        dataset = found.dataset(model.frame)
        return cls(model, request, dataset, found.identity, found.attributes, None, found.doubts, found.reading)

    @classmethod
    def of_test_set(cls, model: Model, request: ImageRequest) -> Self:
        """Opens the images that a test of verification compares."""
        _, task = open_test_set(
            request.data,
            model.frame,
            groups=request.groups,
            pairs=request.pairs,
            landmarks=request.landmarks,
            rules=request.rules,
        )
        return cls(model, request, task.dataset, task.identity, task.attributes, task.pairs, task.doubts, task.reading)

    @property
    def task(self) -> VerificationTask:
        return VerificationTask(
            self.dataset, self.identity, self.attributes, self.pairs, pair_rule=self.request.rules.pairs
        )

    @property
    def detects(self) -> bool:
        return isinstance(self.dataset.source, DetectedSource)

    @functools.cached_property
    def columns(self) -> Columns:
        paths = np.array([self.dataset.name(row) for row in range(len(self.dataset))])
        people = {} if self.identity is None else {"identity": self.identity}
        return Columns.of_arrays(
            {"path": paths, **self.attributes, **people}, self.request.table_name or self.request.data
        )

    @property
    def conditions(self) -> tuple[str, ...]:
        """The labels that embedding adds where there are landmarks. The user's own of the same name stay."""
        has_landmarks = isinstance(self.dataset.source, DetectedSource | AlignedSource)
        return tuple(name for name in CONDITIONS if has_landmarks and not self.columns.find(name))

    @functools.cached_property
    def _own(self) -> np.ndarray:
        """Marks the images to embed: all, or a shard's."""
        own = np.zeros(len(self.dataset), bool)
        own[shard_rows(*self.request.shard or (0, 1), len(own))] = True
        return own

    @functools.cached_property
    def _hashes(self) -> list[str]:
        return image_hashes(self.dataset.take(self._own))

    @functools.cached_property
    def images_sha256(self) -> str:
        return listing_sha256(self._hashes, self.columns["path"].values[self._own].tolist())

    @functools.cached_property
    def _labels_key(self) -> str:
        labels = [part for column in self.columns for part in (column.name, column.values)]
        return digest(*labels, *(vars(self.pairs).values() if self.pairs else ()))

    @functools.cached_property
    def _shared_work(self) -> dict[str, object]:
        """What every shard of one run has in common."""
        model, source, alignment = self.model, self.dataset.source, ""
        if isinstance(source, DetectedSource | AlignedSource):
            alignment = source.finder.fingerprint if isinstance(source, DetectedSource) else digest(source.points)
            source = source.photographs
        return {
            "model": "" if isinstance(model, FunctionModel) else digest(*model.sha256.values()),
            "feeding": model.feeding.flags,
            "frame": digest(model.frame),
            "flip": bool(self.request.flip),
            "photographs": digest(source.fingerprint(), self.dataset.rows.astype(np.int64)),
            "alignment": alignment,
            "labels": self._labels_key,
            "most_unreadable": self._tally.limit,
            "conditions": digest(self.conditions),
        }

    @functools.cached_property
    def key(self) -> str:
        """Changes with anything that could change an embedding or a cause. A function's work has none."""
        if isinstance(self.model, FunctionModel):
            return ""
        if self.request.shard:
            return digest(self._shared_work, self.images_sha256)
        model = (*self.model.sha256.values(), self.model.feeding.flags, self.model.frame, self.request.flip)
        return digest(*model, self.images_sha256, self.dataset.fingerprint())

    def _facts(self) -> dict[str, str]:
        """What a report says of the images."""
        request, framing = self.request, self.model.frame.description
        facts = {
            "Images": framing + MIRRORED if request.flip else framing,
            "Data": self.dataset.origin or Path(request.data).name,
            IMAGES_FACT: self.images_sha256,
        }
        tables = [Path(name).expanduser() for name in (request.groups, request.pairs) if isinstance(name, str)]
        if not isinstance(request.landmarks, str):
            facts["Detector"] = request.landmarks.description
        elif request.landmarks:
            tables += landmark_files(Path(request.landmarks).expanduser())
        return facts | {f"SHA-256 of {path.name}": file_digest(path) for path in tables if path.is_file()}

    @functools.cached_property
    def _tally(self) -> UnreadableTally:
        return UnreadableTally(len(self.dataset), self.request.max_unreadable, setting="--max-unreadable")

    def screen(self) -> np.ndarray:
        """Reads every image, so that bad input shows early, and returns the causes that are known by then.

        With a detector it reads none, since finding the faces is much of the work. Nor does a shard, most of whose
        set is others' work.
        """
        if self.detects or self.request.shard:
            return np.full(len(self.dataset), "", np.dtypes.StringDType())
        causes = read_causes(self.dataset, self._tally)
        if (causes != "").all():
            raise InputError(f"No image of {self.request.data} can be read.")
        return causes

    def _embed_batch(self, batch: Batch) -> tuple[np.ndarray, list[str]]:
        """Also returns why each readable image gave no embedding, or ""."""
        valid = batch.arrays["valid"]
        if isinstance(self.model, FunctionModel):
            return self.model.attempt(batch.arrays["image"][valid], flip=self.request.flip)
        return embed_batch(self.model.compute, batch, flip=self.request.flip), [""] * valid.sum()

    def _parts(self, rows: np.ndarray) -> Iterator[Part]:
        dataset, source = self.dataset.take(rows), self.dataset.source
        for batch in ordered_batches(dataset, min(self.model.images_at_once, len(dataset))):
            self._tally.add(batch.unreadable)
            indices = np.unique(batch.arrays["index"])
            faults = [batch.unreadable.get(dataset.name(index), "") for index in indices.tolist()]
            causes = np.array([as_cause(fault) for fault in faults], np.dtypes.StringDType())
            embeddings, causes[causes == ""] = self._embed_batch(batch)
            conditions = np.full((len(indices), len(CONDITIONS)), np.nan, np.float32)
            if isinstance(source, DetectedSource | AlignedSource):
                valid = batch.arrays["valid"]
                points = source.points[dataset.rows[batch.arrays["index"][valid]]]
                conditions[valid[: len(indices)]] = measure_conditions(points, batch.arrays["image"][valid])
            yield {
                "embeddings": embeddings,
                "conditions": conditions,
                "cause": np.array(causes.tolist()),
                "faces": source.faces[dataset.rows[indices]] if isinstance(source, DetectedSource) else 0 * indices,
            }

    def _check_feeding(self, causes: np.ndarray | None = None, values: np.ndarray | None = None) -> list[Doubt]:
        """The sample does not depend on which images fail, so a shard draws the one that the whole run does."""
        kept, embeddings = has_image(self.dataset.source, self.dataset.rows), None
        if causes is not None and values is not None:
            embeddings = np.full((np.sum(kept), values.shape[1]), np.nan, np.float32)
            embeddings[(causes == "")[kept]] = values
        identity = None if self.identity is None else self.identity[kept]
        pairs = None if self.pairs is None else self.pairs.among(kept)
        return check_feeding(self.model, self.dataset.take(kept), identity, pairs, embeddings)

    def _try_function(self, function: FunctionModel) -> list[float]:
        """Takes images from all over the set, since the function may rightly fail on all those of one folder.

        Returns the start of one's embedding.
        """
        usable = self.dataset.take(has_image(self.dataset.source, self.dataset.rows))
        sample = usable.take(np.arange(0, len(usable), 1 + len(usable) // _IMAGES_TRIED))
        batch = next(ordered_batches(sample, len(sample))).arrays
        return function.check(batch["image"][batch["valid"]])[:PROBE_VALUES].tolist() if batch["valid"].any() else []

    def _incidents(self, causes: np.ndarray, crowded: np.ndarray) -> list[Incident]:
        incidents = []
        if len(crowded):
            text = (
                "{} show several faces. If --face chose a bystander in one, its genuine pairs count as errors of the "
                "model."
            )
            incidents.append(Incident(text, len(crowded), f"One is {self.dataset.name(crowded[0])}."))
        failed = np.flatnonzero(np.strings.startswith(causes, MODEL_FAILED))
        if len(failed):
            example = f"On {self.dataset.name(failed[0])}, {causes[failed[0]]}"
            incidents.append(Incident("The function failed on {}. They are failures to acquire.", len(failed), example))
        return incidents

    def _shard(self, causes: np.ndarray, incidents: list[Incident], witness: list[float]) -> Shard | None:
        if self.request.shard is None:
            return None
        index, count = map(int, self.request.shard)
        unreadable = int(np.strings.startswith(causes, UNREADABLE).sum())
        return Shard(
            index=index,
            count=count,
            total=len(causes),
            work=self._shared_work,
            witness=witness,
            unreadable=unreadable,
            incidents=incidents,
        )

    def embed(self, screened: np.ndarray | None = None, journal: Journal | None = None) -> Embeddings:
        """Embeds the images for which `screen` gave, or now gives, no cause. With a journal, stopped work resumes."""
        screened = self.screen() if screened is None else screened
        rows = np.flatnonzero(self._own & (screened == ""))
        witness = self._try_function(self.model) if isinstance(self.model, FunctionModel) else []
        # The first shard checks the feeding for all. Another does so only if it has much work to lose.
        shard, is_large = self.request.shard, len(rows) > _CHECKED_BEFOREHAND
        is_first = shard is not None and shard[0] == 0
        doubts = self._check_feeding() if is_large or is_first else []
        if journal:
            key = digest(self.key, rows, CONDITIONS)
            found = journal.complete("embedding", key, len(rows), lambda start: self._parts(rows[start:]))
        else:
            found = complete_unsaved("embedding", len(rows), self._parts(rows))
        causes = screened.copy()
        causes[rows] = found["cause"]
        self._check_failures(causes)
        incidents = self._incidents(causes, rows[(found["faces"] > 1) & (found["cause"] == "")])
        if shard is None:
            doubts = doubts if is_large else self._check_feeding(causes, found["embeddings"])
            doubts += incident_doubts(incidents, len(causes))
        elif not is_first:
            doubts = []
        made = Provenance(
            model=signature_of(self.model),
            facts=model_facts(self.model),
            embedding_doubts=tuple(doubts),
            shard=self._shard(causes, incidents, witness),
        )
        conditions = np.full((len(CONDITIONS), len(causes)), np.nan, np.float32)
        conditions[:, rows] = found["conditions"].T
        measured = [
            Column(name, self.columns.source, conditions[CONDITIONS.index(name)].view) for name in self.conditions
        ]
        return self._labelled(found["embeddings"], measured, causes, screened, made)

    def reuse(self, stored: Embeddings, screened: np.ndarray) -> Embeddings:
        """Gives the present labels to embeddings that have this `key`."""
        self._check_failures(stored.causes)
        facts = model_facts(self.model) | {"Computed on": stored.provenance.facts["Computed on"]}
        made = dataclasses.replace(stored.provenance, facts=facts)
        measured = [Column(name, self.columns.source, stored.columns[name].values.view) for name in self.conditions]
        return self._labelled(stored.values, measured, stored.causes, screened, made)

    def _check_failures(self, causes: np.ndarray) -> None:
        """Holds stored work to the limit on unreadable images too, and logs what failed."""
        unreadable = np.flatnonzero(np.strings.startswith(causes, UNREADABLE)).tolist()
        self._tally.add({self.dataset.name(row): causes[row].removeprefix(f"{UNREADABLE}: ") for row in unreadable})
        failures = describe_failures(causes[self._own].tolist(), self.columns["path"].values[self._own].tolist())
        if (causes != "").all():
            raise InputError(f"No image of {self.request.data} gave an embedding. {failures}")
        if failures:
            _logger.info(failures)

    def _labelled(
        self, values: np.ndarray, measured: Sequence[Column], causes: np.ndarray, screened: np.ndarray, made: Provenance
    ) -> Embeddings:
        """`made` has what it took the model to find out."""
        overlap = training_doubts(self.model, self.request.data, self.identity)
        is_nameless = self.identity is None and self.pairs is not None
        provenance = dataclasses.replace(
            made,
            facts={**made.facts, **self._facts()},
            reading=dataclasses.replace(self.reading, doubts=()),
            conditions=self.conditions,
            doubts=(*self.doubts, *overlap, *made.embedding_doubts),
            is_mapped=self.model.is_mapped,
            set_name=self.task.take(screened == "").fingerprint() if is_nameless else "",
            key=self.key,
            labels_key=self._labels_key,
        )
        columns = self.columns.plus(measured).take(self._own)
        if made.shard:
            columns = columns.plus([Column(IMAGE_HASHES, columns.source, np.array(self._hashes).view)])
        return Embeddings(values, columns, causes[self._own], self.pairs, provenance)
