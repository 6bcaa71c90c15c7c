"""Flax backbones and heads, and their weights in and out."""

from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.layers import Backbone
from fairjax.models.nets.projector import Projector

__all__ = ["Backbone", "Projector", "build_backbone"]
