"""Generation: rows in, the same rows with a `prediction` out. Only `local` needs torch."""

from promptcblue.generation.predictor import Answer, Predictor
from promptcblue.generation.run import generate

__all__ = ["Answer", "Predictor", "generate"]
