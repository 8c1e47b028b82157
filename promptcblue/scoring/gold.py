"""Where the gold of a file of predictions is: in its own rows, in another file, or in CMB's key."""

from dataclasses import replace
from pathlib import Path

from promptcblue.errors import InputError
from promptcblue.files.reading import read_json_objects
from promptcblue.scoring.entries import AnswerFile
from promptcblue.sources.cmb import EXAM, Key


def read_gold(answers: AnswerFile, gold: str | Path | None) -> AnswerFile:
    if gold is not None:
        records = list(read_json_objects(Path(gold)))
        if records and Key.holds(records[0][1]):
            return _with_key(answers, Key.of(str(gold), [record for _, record in records]))
        key = AnswerFile.of(Path(gold), records)
        if key.has_predictions and answers.rows and not answers.has_predictions:
            # Taken as given, this would score the gold against itself.
            raise InputError(f"{gold} holds the predictions and {answers.path} does not. Swap the two files.")
        return key
    if not answers.has_predictions:
        raise InputError(
            f'{answers.path}: no row has a "prediction" beside its "target", so there is nothing to compare. '
            "If the file holds a model's answers, name the gold with --gold FILE; else run `promptcblue generate`."
        )
    if not any(row.target.strip() or row.fields.get("gold") is not None for row in answers.rows):
        raise InputError(
            f'{answers.path}: no gold, as every "target" is empty. '
            "Name it with --gold FILE, or write the leaderboard's file with `promptcblue parse`."
        )
    return answers


def _with_key(answers: AnswerFile, key: Key) -> AnswerFile:
    """The rows, with the answers that CMB's key gives to their ids."""
    if not (answers.has_predictions and any(row.task is EXAM for row in answers.rows)):
        raise InputError(f"{key.file} is a key to CMB-Exam, and {answers.path} has no predictions for that task.")
    rows = list(answers.rows)
    for index, row in enumerate(rows):
        if row.task is EXAM:
            answer = key.answer_to(row.fields.get("id"), row.fields.get("facets") or {})
            rows[index] = replace(row, fields=row.fields | {"target": answer, "gold": answer})
    return AnswerFile(Path(key.file), rows, {})
