"""Measures accuracy and fairness from scores or embeddings, with intervals. It needs only NumPy and SciPy."""

from fairjax.audit.intervals.examples import audit_examples
from fairjax.audit.logs import audit_log
from fairjax.audit.search.identification import audit_identification
from fairjax.audit.verification.embeddings import audit_embeddings
from fairjax.audit.verification.scores import audit_scores
from fairjax.outputs.results import Results

__all__ = ["Results", "audit_embeddings", "audit_examples", "audit_identification", "audit_log", "audit_scores"]
