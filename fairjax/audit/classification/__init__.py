"""The audit of a classifier's predictions."""
