"""Choosing which examples a capped or few-shot split keeps."""

import itertools
import random

from promptcblue.sources.example import Example
from promptcblue.tasks import Task


def in_random_order(examples: list[Example], rng: random.Random) -> list[Example]:
    return rng.sample(examples, len(examples))


def few_shots(task: Task, examples: list[Example], count: int, rng: random.Random) -> list[Example]:
    """Examples that take the labels in turn, so that a few of them show as many labels as they can."""
    by_label: dict[str | None, list[Example]] = {}
    for example in in_random_order(examples, rng):
        by_label.setdefault(next(iter(task.labels_in(example.answer)), None), []).append(example)
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_label.values()))
    return list(itertools.islice(filter(None, in_turn), count))
