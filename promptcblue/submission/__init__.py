"""Predictions as a zip for the PromptCBLUE or the CBLUE leaderboard."""

from promptcblue.submission.run import submit

__all__ = ["submit"]
