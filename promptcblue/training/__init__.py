"""Training: rows in, a run folder out."""

from promptcblue.errors import naming_missing_extras

with naming_missing_extras():
    from promptcblue.training.dry_run import dry_run
    from promptcblue.training.run import train

__all__ = ["dry_run", "train"]
