"""Pools of prompt templates: one TOML file per built-in task, or a user's file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError, suggest
from promptcblue.files.reading import read_json_objects, read_toml
from promptcblue.tasks import Task, find_task

_SLOT = re.compile(r"\{(\w+)\}")
_OFFICIAL_SLOT = re.compile(r"\[((?:INPUT|LIST)_[A-Z_0-9]+)\]")
_OFFICIAL_NAMES = {
    "INPUT_TEXT": "text",
    "INPUT_TEXT_1": "text",
    "INPUT_TEXT_2": "text2",
    "LIST_LABELS": "choices",
    "LIST_MENTIONS": "findings",
}
_SHORT_ENDING = 24
"""Characters of wording after the first input, such as field names and 答：, that are no instruction."""


@dataclass(frozen=True)
class Template:
    name: str
    """Its number in the pool, which built rows record."""
    wording: tuple[str, ...]
    """The text before, between and after the slots."""
    slots: tuple[str, ...]

    def fill(self, values: dict[str, str]) -> str:
        """The prompt. Values are never searched for slots, so text that looks like one stays text."""
        filled = (values[slot] + after for slot, after in zip(self.slots, self.wording[1:], strict=True))
        return self.wording[0] + "".join(filled)

    def shares_prefix(self, task: Task) -> bool:
        """Whether all that is the same for every row comes before the first input."""
        first = next(index for index, slot in enumerate(self.slots) if slot != "choices" or task.has_candidates)
        choices_follow = "choices" in self.slots[first:] and not task.has_candidates
        return (
            any(self.wording[: first + 1])
            and not choices_follow
            and len("".join(self.wording[first + 1 :])) <= _SHORT_ENDING
        )


def slots_in(text: str) -> set[str]:
    return set(_split(text)[1])


def make_pool(texts: Any, task: Task, origin: str) -> list[Template]:
    """Check a list of templates, with `{text}` slots or the official `[INPUT_TEXT]` ones.

    Raises:
        InputError: A template has an unknown slot, or would hide part of an example from the model.
    """
    if not texts or not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise InputError(f'{origin}: the templates of {task.name} must be a list of strings, such as ["…{{text}}…"].')
    pool = [Template(str(number), *_split(text)) for number, text in enumerate(texts, start=1)]
    allowed = [*task.inputs, *(["choices"] if task.offers_choices else [])]
    # A fixed set of labels may be written out in the wording; a set that varies by row may not.
    needed = allowed if task.choices_vary else task.inputs
    for template in pool:
        where = f"{origin}: template {template.name} of {task.name}"
        if unknown := [slot for slot in template.slots if slot not in allowed]:
            raise InputError(f"{where} has the unknown slot {{{unknown[0]}}}. {suggest(unknown[0], allowed)}")
        if missing := [slot for slot in needed if slot not in template.slots]:
            raise InputError(f"{where} never shows {missing[0]}. Add {{{missing[0]}}} where that belongs.")
    return pool


def built_in_pool(task: Task) -> list[Template]:
    path = Path(__file__).with_name(f"{task.name}.toml")
    return make_pool(read_toml(path)["templates"], task, str(path))


def read_pools(path: Path, task_in_use: Task | None = None) -> dict[Task, list[Template]]:
    """A user's file, in TOML or in the official JSON: each task's name, with its list of templates."""
    is_toml = path.suffix.lower() == ".toml"
    entries = read_toml(path) if is_toml else {k: v for _, fields in read_json_objects(path) for k, v in fields.items()}
    if not entries:
        raise InputError(f'{path}: no templates. Write each task\'s name with a list, as in CHIP-CTC = ["…"].')
    pools = {}
    for name, texts in entries.items():
        task = task_in_use if task_in_use and name in (task_in_use.name, "templates") else find_task(name, str(path))
        pools[task] = make_pool(texts, task, str(path))
    return pools


def split_reserved(pool: list[Template]) -> tuple[list[Template], list[Template]]:
    """The templates for training, and the last quarter, which is kept for dev and test on request."""
    kept = len(pool) - max(1, len(pool) // 4)
    return pool[:kept], pool[kept:]


def _split(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    is_official = _OFFICIAL_SLOT.search(text)
    # The official files write a line break as a backslash and an n.
    pieces = _OFFICIAL_SLOT.split(text.replace("\\n", "\n")) if is_official else _SLOT.split(text)
    return tuple(pieces[::2]), tuple(_OFFICIAL_NAMES.get(name, name) for name in pieces[1::2])
