"""Training: rows in, a run folder out."""

from promptcblue.training.run import train

__all__ = ["train"]
