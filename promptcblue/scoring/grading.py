"""A file of predictions read against its gold, before anything is counted."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
from promptcblue.rows import text_in
from promptcblue.scoring.entries import AnswerFile, Entry
from promptcblue.scoring.pairing import read_answers
from promptcblue.tasks import Task, all_tasks


@dataclass(frozen=True)
class GradedTask:
    task: Task
    gold: list[Entry]
    predictions: list[Entry]

    @cached_property
    def answers(self) -> list[tuple[Any, Any | None]]:
        """Each row's structured gold and predicted answers. None stands for an unparsed one."""
        return read_answers(self.task, self.gold, self.predictions)

    @cached_property
    def rows(self) -> list[Entry]:
        """From the side that says more about them."""
        pairs = zip(self.gold, self.predictions, strict=True)
        return [gold if gold.built or (gold.question and not other.built) else other for gold, other in pairs]

    @cached_property
    def units(self) -> list[list[int]]:
        """The rows that are scored as one: a row alone, or those that each ask about some of one text's labels."""
        units: dict[object, list[int]] = {}
        for index, row in enumerate(self.rows):
            units.setdefault((row.fields.get("source_id"), row.group["example"]) if row.group else index, []).append(
                index
            )
        return list(units.values())

    @cached_property
    def pairs(self) -> list[tuple[Any, Any | None]]:
        """Each unit's answers as the metric compares them. An item counts once, in whichever row it is given."""
        return [(self._scored(unit, 0), self._scored(unit, 1)) for unit in self.units]

    @property
    def failed(self) -> int:
        return sum(bool(entry.generation.get("failure")) for entry in self.predictions)

    def joined(self, unit: list[int], side: int) -> Any:
        """A unit's gold (side 0) or predicted (side 1) answer."""
        parts = [self.answers[index][side] for index in unit]
        return parts[0] if len(parts) == 1 else [item for part in parts for item in part or ()]

    def source(self, unit: list[int]) -> str:
        """The text that a unit asks about: its prompt, unless the row gives the text of a task with one input."""
        row = self.rows[unit[0]]
        return (len(self.task.inputs) == 1 and text_in(row.fields)) or row.prompt

    def _scored(self, unit: list[int], side: int) -> Any | None:
        return None if (answer := self.joined(unit, side)) is None else self.task.shape.scored(answer)


@dataclass(frozen=True)
class Graded:
    answers: AnswerFile
    key: AnswerFile
    tasks: dict[str, GradedTask]
    unanswered: list[str]

    @classmethod
    def read(cls, predictions: str | Path, gold: str | Path | None = None) -> "Graded":
        answers = AnswerFile.read(Path(predictions))
        key = _read_gold(answers, gold)
        predicted, expected = answers.predictions(key.tasks), key.gold(answers.tasks)
        tasks = {
            key.name_of(task) if task in expected else task.name: GradedTask(
                task, expected.get(task, []), predicted[task]
            )
            for task in dict.fromkeys([*filter(predicted.__contains__, all_tasks()), *predicted])
        }
        return cls(answers, key, tasks, [key.name_of(task) for task in expected if task not in predicted])


def _read_gold(answers: AnswerFile, gold: str | Path | None) -> AnswerFile:
    if gold is not None:
        key = AnswerFile.read(Path(gold))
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
