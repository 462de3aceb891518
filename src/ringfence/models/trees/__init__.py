"""Ordinary trees, as other libraries grow them: their form, their scores and their effects."""

from ringfence.models.trees.form import LEAF, Trees

__all__ = ["LEAF", "Trees"]
