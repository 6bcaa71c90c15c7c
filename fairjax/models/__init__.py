"""Flax backbones and heads, and their weights in and out."""

from fairjax.models.backbones import build_backbone
from fairjax.models.layers import Backbone
from fairjax.models.projector import Projector

__all__ = ["Backbone", "Projector", "build_backbone"]
