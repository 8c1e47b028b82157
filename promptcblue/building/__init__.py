"""Building prompts: sources in, `train.jsonl`, `dev.jsonl`, `test.jsonl` and a summary out."""

from promptcblue.building.run import build

__all__ = ["build"]
