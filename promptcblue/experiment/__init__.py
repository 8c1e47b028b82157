"""A grid of runs: trained, answered, scored, compared and reported."""

from promptcblue.experiment.grid import Grid
from promptcblue.experiment.run import run_experiment

__all__ = ["Grid", "run_experiment"]
