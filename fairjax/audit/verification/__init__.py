"""The audit of 1:1 verification, from scores or from embeddings."""
