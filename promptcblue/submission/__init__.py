"""Predictions as the file for the PromptCBLUE, the CBLUE or the CMB leaderboard."""

from promptcblue.submission.run import submit

__all__ = ["submit"]
