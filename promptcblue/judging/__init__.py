"""A model's ratings of free-text answers, and their agreement with people's."""

from promptcblue.judging.run import Judgement, judge

__all__ = ["Judgement", "judge"]
