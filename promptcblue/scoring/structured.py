"""The leaderboard's structured file, from rows of text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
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
            answer = entry.parse(task)
            if answer is None:
                parsed.unparsed.append(entry.origin)
            # An answer to a user's own text is of little use without that text.
            source: dict[str, Any] = {
                name: entry.fields[name] for name in ("source_id", "text") if entry.built and name in entry.fields
            }
            answer = task.shape.blank() if answer is None else answer
            results.append({"sample_id": entry.sample_id, **source, "answer": answer})
    return parsed
