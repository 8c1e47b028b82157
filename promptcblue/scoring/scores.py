"""Scoring a file of predictions."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from promptcblue import __version__
from promptcblue.errors import InputError
from promptcblue.files import sha256_of
from promptcblue.metrics import METRICS, SLOW_DETAILS
from promptcblue.rows import Row
from promptcblue.scoring.entries import AnswerFile, Entry
from promptcblue.scoring.pairing import merge_groups, pair_answers
from promptcblue.tasks import Task, all_tasks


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
    answers = AnswerFile.read(Path(predictions))
    key = _read_gold(answers, gold)
    predicted, expected = answers.predictions(key.tasks), key.gold(answers.tasks)
    in_order = dict.fromkeys([*filter(predicted.__contains__, all_tasks()), *predicted])
    by_task = {task: _score_task(task, expected.get(task, []), predicted[task], details) for task in in_order}
    tasks = {key.name_of(task): score for task, score in by_task.items()}
    unanswered = [key.name_of(task) for task in expected if task not in predicted]
    built = {
        str(e.built.get("labels")) for side in (predicted, expected) for es in side.values() for e in es if e.built
    }
    return Scores(tasks, _signature(answers, key, tasks, built), bool(answers.rows), bool(built), unanswered)


def score_rows(rows: list[Row]) -> TaskScore:
    """Score rows of one task that each have a prediction and their gold."""
    answers, task = AnswerFile(Path(), rows, {}), rows[0].task
    return _score_task(task, answers.gold()[task], answers.predictions()[task], details=False)


def _score_task(task: Task, gold: list[Entry], predictions: list[Entry], details: bool) -> TaskScore:
    pairs = pair_answers(task, gold, predictions)
    merged = merge_groups(pairs, gold if gold[0].built else predictions)
    values = METRICS[task.metric](merged)
    if details and task.metric in SLOW_DETAILS:
        values |= SLOW_DETAILS[task.metric](merged)
    return TaskScore(
        metric=task.metric,
        score=100 * values.pop("score"),
        rows=len(pairs),
        unparsed=sum(answer is None for _, answer in pairs),
        cut_off=sum(entry.fields.get("cut_off") is True for entry in predictions),
        trimmed=sum(entry.fields.get("trimmed") is True for entry in predictions),
        looped=sum(bool(entry.generation.get("looped")) for entry in predictions),
        failed=sum(bool(entry.generation.get("failure")) for entry in predictions),
        details={name: 100 * value for name, value in values.items()},
    )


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
