"""Verification: embed the images, audit their cosines, and add the field's ten-fold figures for a list of pairs."""

import numpy as np

from fairjax.audit import audit_embeddings
from fairjax.audit.evidence.acquisition import failure_causes
from fairjax.audit.evidence.groups import make_families
from fairjax.audit.verification.embeddings import check_size
from fairjax.data.verification import VerificationTask
from fairjax.evaluators.embedding import Embed, embed_dataset
from fairjax.evaluators.ten_fold import add_ten_fold
from fairjax.labels.audited import Evidence
from fairjax.outputs.results import Results


def check(task: VerificationTask) -> None:
    """Refuses, before any training, a task that the audit would refuse afterwards."""
    make_families(task.attributes, (len(task.dataset),), either=False, intersect=False)
    if task.pairs is None and task.identity is not None:
        check_size(np.unique(task.identity, return_counts=True)[1])


def evaluate(task: VerificationTask, embed: Embed) -> Results:
    pairs, kept = task.pairs, np.ones(len(task.dataset), bool) if task.causes is None else task.causes == ""
    found = embed_dataset(embed, task.dataset.take(kept), flip=task.flip)
    embeddings = np.full((len(kept), found.shape[1]), np.nan, found.dtype)
    embeddings[kept] = found
    rows, same = (None, None) if pairs is None else (pairs.rows, pairs.same)
    name = task.fingerprint() if task.identity is None else None  # Lets `compare` pair models on a set with no names.
    results = audit_embeddings(
        embeddings,
        task.identity,
        Evidence(attributes=task.attributes),
        pairs=rows,
        same=same,
        rule=task.pair_rule,
        set_name=name,
        causes=None if task.causes is None else failure_causes(~kept, task.causes),
    )
    results.doubts += task.doubts
    if pairs is not None:
        add_ten_fold(results, embeddings, pairs)
    return results
