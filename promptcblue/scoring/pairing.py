"""Matching predictions with their gold, and reading both."""

from dataclasses import replace
from typing import Any

from promptcblue.errors import InputError
from promptcblue.postprocess import Question
from promptcblue.scoring.entries import Entry
from promptcblue.tasks import Task

_SAME_ROWS = "Name the file that the predictions were made from, with its rows in the same order."


def read_answers(task: Task, gold: list[Entry], predictions: list[Entry]) -> list[tuple[Any, Any | None]]:
    """Structured gold and predicted answers; None stands for an unparsed prediction.

    `sample_id` is no key in real files, so rows pair up by their order within the task.

    Raises:
        InputError: The two sides are not the same rows, or a gold answer cannot be read.
    """
    check_same_rows(task, gold, predictions)
    pairs = []
    for expected, predicted in zip(gold, predictions, strict=True):
        question = expected.question or predicted.question or Question()
        answer = predicted.structured
        if predicted.text is not None:
            answer = task.shape.parse(predicted.text, replace(question, gold_text=expected.text or question.gold_text))
        pairs.append((_gold_answer(task, expected, question), answer))
    return pairs


def check_same_rows(task: Task, gold: list[Entry], predictions: list[Entry]) -> None:
    if len(gold) != len(predictions):
        raise InputError(
            f"{predictions[0].origin}: {task.name} has {len(predictions):,} predictions "
            f"but {len(gold):,} gold rows. {_SAME_ROWS}"
        )
    for expected, predicted in zip(gold, predictions, strict=True):
        _check_same_row(expected, predicted)


def _check_same_row(gold: Entry, predicted: Entry) -> None:
    ids = (predicted.sample_id, gold.sample_id)
    if None not in ids and str(ids[0]) != str(ids[1]):
        raise InputError(f"{predicted.origin}: sample_id is {ids[0]!r}, but {ids[1]!r} at {gold.origin}. {_SAME_ROWS}")
    prompts = [entry.question.prompt.strip() for entry in (gold, predicted) if entry.question]
    if len(set(filter(None, prompts))) > 1:
        raise InputError(f"{predicted.origin}: the prompt is not the one at {gold.origin}. {_SAME_ROWS}")


def _gold_answer(task: Task, gold: Entry, question: Question) -> Any:
    if (built := gold.fields.get("gold")) is not None:
        if not task.shape.accepts(built):
            raise InputError(f'{gold.origin}: "gold" must be {task.shape.layout}. Build the rows again, or remove it.')
        return _without_offsets(built)
    answer = gold.structured
    if gold.text is not None:
        answer = task.shape.parse(gold.text, question) if gold.text.strip() else task.shape.blank()
    # An empty label would silently become the default one, and a report without sections has nothing to score.
    is_empty_structure = gold.text is None and answer == task.shape.blank() and not task.shape.may_be_empty
    if answer is None or is_empty_structure:
        raise InputError(
            f"{gold.origin}: the gold answer is empty or is not a {task.name} answer to this prompt. "
            "Write it in the task's official text, with labels from the task or from answer_choices."
        )
    return answer


def _without_offsets(answer: Any) -> Any:
    """Text answers have no offsets, so those of `gold` are not compared."""
    if isinstance(answer, list):
        return [_without_offsets(item) for item in answer]
    if isinstance(answer, dict):
        return {key: _without_offsets(value) for key, value in answer.items() if not key.endswith("_idx")}
    return answer
