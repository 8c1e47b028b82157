"""Scoring a file of predictions."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from promptcblue import __version__
from promptcblue.files import sha256_of
from promptcblue.metrics import METRICS, SLOW_DETAILS
from promptcblue.rows import Row
from promptcblue.scoring.entries import AnswerFile
from promptcblue.scoring.grading import Graded, GradedTask


@dataclass(frozen=True)
class TaskScore:
    metric: str
    score: float
    """From 0 to 100, like the details."""
    rows: int
    unparsed: int
    cut_off: int
    trimmed: int
    looped: int
    failed: int
    """Rows that an endpoint did not answer."""
    details: dict[str, float]


@dataclass(frozen=True)
class Scores:
    tasks: dict[str, TaskScore]
    signature: str
    """What a second person needs to get the same numbers."""
    parsed_here: bool
    """Whether the predictions were text, and so went through our parser."""
    built_here: bool
    """Whether the rows came from `promptcblue build`, and so are not the leaderboard's."""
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
    return scores_of(Graded.read(predictions, gold), details)


def scores_of(graded: Graded, details: bool = False) -> Scores:
    tasks = {name: _score_task(task, details) for name, task in graded.tasks.items()}
    built = {str(row.built.get("labels")) for task in graded.tasks.values() for row in task.rows if row.built}
    signature = _signature(graded.answers, graded.key, tasks, built)
    return Scores(tasks, signature, bool(graded.answers.rows), bool(built), graded.unanswered)


def score_rows(rows: list[Row]) -> TaskScore:
    """Score rows of one task that each have a prediction and their gold."""
    answers, task = AnswerFile(Path(), rows, {}), rows[0].task
    return _score_task(GradedTask(task, answers.gold()[task], answers.predictions()[task]), details=False)


def _score_task(graded: GradedTask, details: bool) -> TaskScore:
    task, pairs, predictions = graded.task, graded.answers, graded.predictions
    values = METRICS[task.metric](graded.pairs)
    if details and task.metric in SLOW_DETAILS:
        values |= SLOW_DETAILS[task.metric](graded.pairs)
    return TaskScore(
        metric=task.metric,
        score=100 * values.pop("score"),
        rows=len(pairs),
        unparsed=sum(answer is None for _, answer in pairs),
        cut_off=sum(entry.fields.get("cut_off") is True for entry in predictions),
        trimmed=sum(entry.fields.get("trimmed") is True for entry in predictions),
        looped=sum(bool(entry.generation.get("looped")) for entry in predictions),
        failed=graded.failed,
        details={name: 100 * value for name, value in values.items()},
    )


def _signature(answers: AnswerFile, key: AnswerFile, tasks: dict[str, TaskScore], built: set[str]) -> str:
    parts = {
        "promptcblue": __version__,
        "parser": "lenient" if answers.rows else "none",
        "tasks": len(tasks),
        "rows": sum(task.rows for task in tasks.values()),
        "predictions": sha256_of(answers.path)[:12],
        "gold": "own-targets" if key is answers else sha256_of(key.path)[:12],
    }
    if built:
        parts["built"] = "sampled-labels" if "sampled" in built else "all-labels"
    sources = sorted({str(row.fields["generated_by"]) for row in answers.rows if "generated_by" in row.fields})
    return "|".join([*(f"{name}:{value}" for name, value in parts.items()), *sources])
