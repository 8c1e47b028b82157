"""From files of predictions and gold to scores, and to the leaderboard's structured file."""

from promptcblue.scoring.scores import Scores, TaskScore, score_files, score_rows
from promptcblue.scoring.structured import parse_file

__all__ = ["Scores", "TaskScore", "parse_file", "score_files", "score_rows"]
