"""Choosing which examples a capped or few-shot split keeps."""

import itertools
import random
from collections.abc import Iterable
from typing import Any, TypeVar

from promptcblue.sources.example import Example
from promptcblue.tasks import Task

_Item = TypeVar("_Item")


def in_random_order(examples: list[Example], rng: random.Random) -> list[Example]:
    return rng.sample(examples, len(examples))


def few_shots(task: Task, examples: list[Example], count: int, rng: random.Random) -> list[Example]:
    return taking_labels_in_turn(task, [(each, each.answer) for each in in_random_order(examples, rng)])[:count]


def taking_labels_in_turn(task: Task, answered: Iterable[tuple[_Item, Any]]) -> list[_Item]:
    """Items, each given with its answer, in an order in which the first few show as many labels as they can."""
    by_label: dict[str | None, list[_Item]] = {}
    for item, answer in answered:
        by_label.setdefault(next(iter(task.labels_in(answer)), None), []).append(item)
    return list(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_label.values()))))
