"""Scoring a file of predictions."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from promptcblue import __version__
from promptcblue.errors import InputError
from promptcblue.files import sha256_of
from promptcblue.metrics import METRICS, SLOW_DETAILS
from promptcblue.scoring.entries import AnswerFile
from promptcblue.scoring.pairing import pair_answers
from promptcblue.tasks import all_tasks


@dataclass(frozen=True)
class TaskScore:
    metric: str
    score: float
    """From 0 to 100, like the details."""
    rows: int
    unparsed: int
    cut_off: int
    trimmed: int
    details: dict[str, float]


@dataclass(frozen=True)
class Scores:
    tasks: dict[str, TaskScore]
    signature: str
    """What a second person needs to get the same numbers."""
    parsed_here: bool
    """Whether the predictions were text, and so went through our parser."""
    unanswered: list[str]
    """Tasks that are in the gold but not in the predictions."""

    @property
    def overall(self) -> float:
        """The plain mean over the tasks present."""
        return fmean(task.score for task in self.tasks.values())

    def as_dict(self) -> dict[str, Any]:
        tasks = {name: dict(vars(task)) for name, task in self.tasks.items()}
        for fields in tasks.values():
            fields |= fields.pop("details")
        return {"overall": self.overall, "signature": self.signature, "tasks": tasks, "unanswered": self.unanswered}


def score_files(predictions: str | Path, gold: str | Path | None = None, *, details: bool = False) -> Scores:
    """Score predictions against `gold`, or against their own `target` fields.

    Args:
        details: Also compute ROUGE-1 and ROUGE-2, which take longer than all the rest.

    Raises:
        InputError: A file is broken, predictions or gold are missing, or the rows do not correspond.
    """
    answers = AnswerFile.read(Path(predictions))
    key = _read_gold(answers, gold)
    predicted, expected = answers.predictions(), key.gold()
    tasks = {}
    for task in filter(predicted.__contains__, all_tasks()):
        pairs = pair_answers(task, expected.get(task, []), predicted[task])
        values = METRICS[task.metric](pairs)
        if details and task.metric in SLOW_DETAILS:
            values |= SLOW_DETAILS[task.metric](pairs)
        rows = [row.fields for row in answers.rows if row.task is task]
        tasks[key.name_of(task)] = TaskScore(
            metric=task.metric,
            score=100 * values.pop("score"),
            rows=len(pairs),
            unparsed=sum(answer is None for _, answer in pairs),
            cut_off=sum(row.get("cut_off") is True for row in rows),
            trimmed=sum(row.get("trimmed") is True for row in rows),
            details={name: 100 * value for name, value in values.items()},
        )
    unanswered = [key.name_of(task) for task in expected if task not in predicted]
    return Scores(tasks, _signature(answers, key, tasks), bool(answers.rows), unanswered)


def _read_gold(answers: AnswerFile, gold: str | Path | None) -> AnswerFile:
    if gold is not None:
        return AnswerFile.read(Path(gold))
    if not answers.has_predictions:
        raise InputError(
            f'{answers.path}: no row has a "prediction" beside its "target", so there is nothing to compare. '
            "If the file holds a model's answers, name the gold with --gold FILE; else run `promptcblue generate`."
        )
    if not any(row.target.strip() for row in answers.rows):
        raise InputError(
            f'{answers.path}: no gold, as every "target" is empty. '
            "Name it with --gold FILE, or write the leaderboard's file with `promptcblue parse`."
        )
    return answers


def _signature(answers: AnswerFile, key: AnswerFile, tasks: dict[str, TaskScore]) -> str:
    parts = {
        "promptcblue": __version__,
        "parser": "lenient" if answers.rows else "none",
        "tasks": len(tasks),
        "rows": sum(task.rows for task in tasks.values()),
        "predictions": sha256_of(answers.path)[:12],
        "gold": "own-targets" if key is answers else sha256_of(key.path)[:12],
    }
    sources = sorted({str(row.fields["generated_by"]) for row in answers.rows if "generated_by" in row.fields})
    return "|".join([*(f"{name}:{value}" for name, value in parts.items()), *sources])
