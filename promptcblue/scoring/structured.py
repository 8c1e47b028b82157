"""The leaderboard's structured file, from rows of text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
from promptcblue.postprocess import Question
from promptcblue.scoring.entries import AnswerFile


@dataclass(frozen=True)
class Parsed:
    results: dict[str, list[dict[str, Any]]]
    """Task name to `{"sample_id", "answer"}` objects, in the file's order."""
    unparsed: list[str]
    """Where each answer is that could not be read, and is blank in `results`."""


def parse_file(path: str | Path) -> Parsed:
    """Parse each row's `prediction`, or its `target` in a file that has no predictions."""
    answers = AnswerFile.read(Path(path))
    if not answers.rows:
        raise InputError(f"{path}: this file is structured already. Give it to `promptcblue score` as it is.")
    parsed = Parsed({}, [])
    for task, entries in answers.predictions().items():
        results = parsed.results[answers.name_of(task)] = []
        for entry in entries:
            answer = task.shape.parse(entry.text or "", entry.question or Question())
            if answer is None:
                parsed.unparsed.append(entry.origin)
            results.append({"sample_id": entry.sample_id, "answer": task.shape.blank() if answer is None else answer})
    return parsed
