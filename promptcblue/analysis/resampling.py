"""Scores of resampled rows, for one file or for several with the same rows."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from promptcblue.grouping import linked
from promptcblue.metrics import METRICS
from promptcblue.scoring.grading import GradedTask

BOOTSTRAPS, PERMUTATIONS = 2000, 10_000
_WEIGHTS_AT_ONCE, _DRAWS_AT_ONCE = 2**22, 2000


def fullest(versions: Sequence[GradedTask]) -> GradedTask:
    """Of one task in several files, the one that says most about its rows. A structured file has no prompts."""
    return max(versions, key=lambda each: ("source_id" in each.rows[0].fields, bool(each.rows[0].prompt)))


class Resampler:
    """Each of `files` is a list of the same tasks. All results are from 0 to 100."""

    def __init__(self, files: Sequence[Sequence[GradedTask]], seed: int) -> None:
        self._seed, self._tasks = seed, [fullest(versions) for versions in zip(*files, strict=True)]
        self._strata = _strata(_clusters(self._tasks))
        self.cluster_counts = [0] * len(self._tasks)
        self._names: dict[int, list[Hashable]] = {}
        self._tallies: dict[int, np.ndarray] = {}
        """For each task: [file, cluster of its stratum, count]."""
        for size, members in self._strata:
            for task, clusters in members.items():
                self._add(task, [file[task] for file in files], clusters, size)

    def estimates(self) -> np.ndarray:
        """[file, task]."""
        return np.stack([self._scores(task, self._tallies[task].sum(axis=1)) for task in range(len(self._tasks))], 1)

    def bootstrapped(self) -> np.ndarray:
        """[file, task, draw], with the same draws for every file."""
        scores: list[list[np.ndarray]] = [[] for _ in self._tasks]
        for task, weights in self._draws(BOOTSTRAPS, _with_replacement):
            scores[task].append(self._scores(task, weights @ self._tallies[task]))
        return np.stack([np.concatenate(parts, axis=1) for parts in scores], axis=1)

    def permuted_differences(self) -> np.ndarray:
        """[later file, task, draw]: its score less the first file's, when clusters swap their answers by chance."""
        differences: list[list[np.ndarray]] = [[] for _ in self._tasks]
        tests = len(self._tasks) * (len(self._tallies[0]) - 1)
        count = max(PERMUTATIONS, 100 * tests)  # Else the correction would put even the smallest p near 0.05.
        for task, swaps in self._draws(count, lambda rng, shape: rng.integers(2, size=shape, dtype=bool)):
            first, later = self._tallies[task][:1], self._tallies[task][1:]
            moved = swaps @ (later - first)
            sums = later.sum(axis=1, keepdims=True) - moved, first.sum(axis=1, keepdims=True) + moved
            differences[task].append(self._scores(task, sums[0]) - self._scores(task, sums[1]))
        return np.stack([np.concatenate(parts, axis=1) for parts in differences], axis=1)

    def _draws(self, count: int, draw: Any) -> Iterator[tuple[int, np.ndarray]]:
        rng = np.random.default_rng(self._seed)
        for size, members in self._strata:
            at_once = max(1, min(_DRAWS_AT_ONCE, _WEIGHTS_AT_ONCE // size))
            for done in range(0, count, at_once):
                weights = draw(rng, (min(at_once, count - done), size)).astype(float)
                yield from ((task, weights) for task in members)

    def _add(self, task: int, versions: list[GradedTask], clusters: list[int], size: int) -> None:
        tally = METRICS[versions[0].task.metric].tally
        tallies = [[tally(*pair) for pair in version.pairs] for version in versions]
        names = list(dict.fromkeys(name for version in tallies for counts in version for name in counts))
        column, table = {name: index for index, name in enumerate(names)}, np.zeros((len(versions), size, len(names)))
        for file, version in enumerate(tallies):
            for cluster, counts in zip(clusters, version, strict=True):
                for name, count in counts.items():
                    table[file, cluster, column[name]] += count
        self._names[task], self._tallies[task], self.cluster_counts[task] = names, table, len(set(clusters))

    def _scores(self, task: int, sums: np.ndarray) -> np.ndarray:
        named = dict(zip(self._names[task], np.moveaxis(sums, -1, 0), strict=True))
        return 100 * METRICS[self._tasks[task].task.metric].from_sums(named)["score"]


def _with_replacement(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """How often each cluster is drawn, in each draw."""
    draws, size = shape
    drawn = rng.integers(size, size=shape) + size * np.arange(draws)[:, None]
    return np.bincount(drawn.ravel(), minlength=draws * size).reshape(shape)


def _clusters(tasks: Sequence[GradedTask]) -> list[list[int]]:
    """For each unit of each task. Rows with one `source_id` or one prompt are not independent, also across tasks."""
    keys = [
        [
            key
            for row in (task.rows[index] for index in unit)
            for key in (("source", str(row.fields.get("source_id", "") or "")), ("prompt", row.prompt.strip()))
            if key[1]
        ]
        for task in tasks
        for unit in task.units
    ]
    clusters = iter(linked(keys))
    return [[next(clusters) for _ in task.units] for task in tasks]


def _strata(clusters: list[list[int]]) -> list[tuple[int, dict[int, list[int]]]]:
    """Tasks are drawn apart unless they share a cluster. Gives each stratum's size, and its tasks' clusters in it."""
    strata: dict[int, dict[int, list[int]]] = {}
    numbers: dict[int, dict[int, int]] = {}
    for task, stratum in enumerate(linked(clusters)):
        own = numbers.setdefault(stratum, {})
        strata.setdefault(stratum, {})[task] = [own.setdefault(cluster, len(own)) for cluster in clusters[task]]
    return [(len(numbers[stratum]), members) for stratum, members in strata.items()]
