"""Trained weights: ours, and those of other projects."""
