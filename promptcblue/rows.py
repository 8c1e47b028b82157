"""PromptCBLUE's own record, and its reader. Unknown fields pass through untouched."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
from promptcblue.files import read_json_objects
from promptcblue.postprocess import Question
from promptcblue.tasks import Task, find_task
from promptcblue.tasks.own import define_task

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Row:
    fields: dict[str, Any]
    task: Task
    origin: str
    """`file:line`, for messages."""

    @property
    def prompt(self) -> str:
        return self.fields.get("input") or ""

    @property
    def target(self) -> str:
        return self.fields.get("target") or ""

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(self.fields.get("answer_choices") or ())

    @property
    def question(self) -> Question:
        return Question(self.prompt, self.choices)


def read_rows(path: Path) -> list[Row]:
    """The rows of a file that a model is to read, so each must have a prompt.

    Raises:
        InputError: The file holds no rows, or a broken one.
    """
    rows = make_rows(path, read_json_objects(path))
    for row in rows:
        if not row.prompt.strip():
            raise InputError(f'{row.origin}: this row has no prompt. Put it in the field "input".')
    return rows


def make_rows(path: Path, records: Iterable[tuple[int, dict[str, Any]]]) -> list[Row]:
    """Check the objects of a file, each given with its line."""
    rows = [_make_row(fields, f"{path}:{line}") for line, fields in records]
    if not rows:
        raise InputError(f"{path}: the file holds no rows. Write one JSON object per line.")
    first_named: dict[str, Row] = {}
    for row in rows:
        if (first := first_named.setdefault(row.task.name, row)).task is not row.task:
            raise InputError(f"{row.origin}: {row.task.name} is defined differently at {first.origin}. Rename one.")
    return rows


def check_targets(rows: list[Row]) -> None:
    """Refuse rows that lack their gold answer. An empty one is valid where it means "nothing found"."""
    if not any(row.target.strip() for row in rows):
        raise InputError(
            f'{rows[0].origin}: no row of this file has a gold answer in "target", as in a test split. '
            "Use a file with answers."
        )
    for row in rows:
        if row.fields.get("target") is None or not (row.target.strip() or row.task.shape.may_be_empty):
            raise InputError(f'{row.origin}: this row has no gold answer. Fill in "target", or remove the row.')


def _make_row(fields: dict[str, Any], origin: str) -> Row:
    for name in ("input", "target", "prediction", "task_dataset"):
        if not isinstance(fields.get(name), str | None):
            found = type(fields[name]).__name__
            raise InputError(f'{origin}: "{name}" must be text, not {found}. Write it as one quoted string.')
    for name in ("input", "target"):
        if _LONE_SURROGATE.search(fields.get(name) or ""):
            raise InputError(f'{origin}: "{name}" holds half of a character (an escape such as \\ud83d). Remove it.')
    choices = fields.get("answer_choices") or []
    if not isinstance(choices, list) or not all(isinstance(choice, str) for choice in choices):
        raise InputError(f'{origin}: "answer_choices" must be a list of strings. Write ["a", "b"], or null.')
    if not fields.get("task_dataset"):
        raise InputError(f'{origin}: this row names no task. Add a field such as "task_dataset": "CMeEE-V2".')
    own_tasks = [define_task(fields["task_definition"], origin)] if "task_definition" in fields else []
    return Row(fields, find_task(fields["task_dataset"], origin, own_tasks), origin)
