"""Limits on metrics, and the verdict on them."""
