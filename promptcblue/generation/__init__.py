"""Generation: rows in, the same rows with a `prediction` out."""

from promptcblue.generation.run import generate

__all__ = ["generate"]
