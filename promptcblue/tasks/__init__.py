"""Tasks are data: each TOML entry names an answer shape, its wording and a metric."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path

from promptcblue.postprocess import Shape, make_shape


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    shape: Shape
    metric: str
    other_names: tuple[str, ...] = ()


@functools.cache
def all_tasks() -> tuple[Task, ...]:
    """The built-in tasks, in the order that tables show them."""
    entries = tomllib.loads(Path(__file__).with_name("promptcblue.toml").read_text(encoding="utf-8"))
    return tuple(
        Task(name, make_shape(**entry["answer"]), entry["metric"], tuple(entry.get("other_names", ())))
        for name, entry in entries.items()
    )


@functools.cache
def tasks_by_name() -> dict[str, Task]:
    """Every task under each name that an edition gives it."""
    return {name: task for task in all_tasks() for name in (task.name, *task.other_names)}
