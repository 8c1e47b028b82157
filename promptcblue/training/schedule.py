"""Which rows each step takes. It depends on the seed alone, so a resumed run goes on exactly."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from promptcblue.errors import InputError, suggest
from promptcblue.settings import TrainSettings
from promptcblue.tasks import tasks_by_name
from promptcblue.training.examples import PREFIX_LENGTHS, EncodedRows, Example

_BUNDLES_PER_STEP = 4
"""Enough for a step to mix tasks."""


class Schedule:
    def __init__(self, rows: EncodedRows, settings: TrainSettings) -> None:
        self._rows, self._settings = rows, settings
        caps, weights = (_by_task(given, rows) for given in (settings.task_caps, settings.task_weights))
        self.rows_per_epoch = {
            name: round(
                min(len(task.indices), caps.get(name, caps.get("", math.inf))) * weights.get(name, weights.get("", 1))
            )
            for name, task in rows.tasks.items()
        }
        self.steps_per_epoch = math.ceil(sum(self.rows_per_epoch.values()) / settings.rows_per_step)
        if not self.steps_per_epoch:
            raise InputError("--task-caps and --task-weights leave no rows to train on. Raise one of them.")
        self.count = settings.max_steps or settings.epochs * self.steps_per_epoch
        epoch_tokens = sum(count * np.mean(rows.tasks[name].lengths) for name, count in self.rows_per_epoch.items())
        self.tokens = round(epoch_tokens * self.count / self.steps_per_epoch)

    def steps(self, done: int = 0) -> Iterator[list[Example]]:
        """The steps after the first `done`. An epoch's last step may be smaller."""
        first_epoch, skipped = divmod(done, self.steps_per_epoch)
        size = self._settings.rows_per_step
        orders = map(self._epoch, itertools.count(first_epoch))
        steps = (order[start : start + size] for order in orders for start in range(0, len(order), size))
        return map(self._rows.examples, itertools.islice(steps, skipped, skipped + self.count - done))

    def _epoch(self, number: int) -> np.ndarray:
        """A capped task gives other rows each epoch; a weight above 1 repeats rows evenly."""
        rng = np.random.default_rng([self._settings.seed, number])
        tasks = self._rows.tasks.items()
        drawn = [np.resize(rng.permutation(task.indices), self.rows_per_epoch[name]) for name, task in tasks]
        if not self._settings.regroup:
            return rng.permutation(np.concatenate(drawn))
        copies = [np.arange(self.rows_per_epoch[name]) // len(task.indices) for name, task in tasks]
        return self._regrouped(np.concatenate(drawn), np.concatenate(copies), rng)

    def _regrouped(self, rows: np.ndarray, copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random order of small bundles, each of rows that begin alike. A repeated row's copies stay apart."""
        checksums = np.frombuffer(self._rows.prefixes, np.uint32).reshape(-1, len(PREFIX_LENGTHS))[rows]
        checksums *= rng.integers(2**32, dtype=np.uint32) | 1  # Other neighbours in each epoch.
        alike = rows[np.lexsort([*checksums.T[::-1], copies])]
        size = max(1, self._settings.rows_per_step // _BUNDLES_PER_STEP)
        whole = len(alike) // size * size
        return np.concatenate([rng.permutation(alike[:whole].reshape(-1, size)).ravel(), alike[whole:]])


def _by_task(given: dict[str, float] | dict[str, int], rows: EncodedRows) -> dict[str, float]:
    known = tasks_by_name()
    named = {known[name].name if name in known else name: value for name, value in given.items()}
    if unknown := named.keys() - {"", *rows.tasks}:
        raise InputError(f"The training rows have no task {min(unknown)!r}. {suggest(min(unknown), rows.tasks)}")
    return named
