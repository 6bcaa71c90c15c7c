"""The audit of 1:N search."""
