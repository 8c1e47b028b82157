"""Texts in, structured answers out, for programs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.building.prompts import RowMaker
from promptcblue.errors import InputError
from promptcblue.generation.answerer import Result
from promptcblue.generation.few_shot import Prompter
from promptcblue.generation.run import open_answerer
from promptcblue.rows import Row, checked_rows
from promptcblue.settings import BuildSettings, GenerateSettings
from promptcblue.sources.example import Example
from promptcblue.tasks import Task
from promptcblue.templates import built_in_pool
from promptcblue.templates.own import open_task


@dataclass(frozen=True)
class Answer:
    value: Any
    """As in the task's structured file: a label, a list of items, or a report's sections. None if it is unreadable."""
    text: str
    probability: float | None
    """Of a label, from a local model."""
    problem: str | None
    """Why the answer may be incomplete: "cut_off", "looped", "trimmed", "unparsed", or an endpoint's failure."""


class Predictor:
    """A model that stays loaded. `settings` are those of `promptcblue generate`, such as `model=` or `shots=`."""

    def __init__(self, run: str | Path | None = None, **settings: Any) -> None:
        self._answerer = open_answerer(GenerateSettings(run=Path(run) if run else None, **settings))
        self._prompter = Prompter(self._answerer)

    def predict(
        self, task: str | Path, texts: Sequence[str | Mapping[str, Any]], templates: str | Path | None = None
    ) -> list[Answer]:
        """One answer for each text.

        Args:
            task: A built-in task's name, or the TOML file that defines yours.
            texts: For a task with several inputs, mappings such as {"text": …, "text2": …}, or with "candidates".
            templates: The file that the training rows were built with, if any.
        """
        if isinstance(texts, str | Mapping):
            raise InputError("`texts` is a list. Write predict(task, [text]) for one text.")
        known, pools = open_task(str(task), Path(templates) if templates else None)
        assert known
        layout = self._answerer.tasks.get(known.name, {}).get("layout", "varied")
        pool, settings = pools.get(known) or built_in_pool(known), BuildSettings(sources=[], out=Path(), layout=layout)
        # A maker for each text, so that its wording does not depend on the texts before it.
        groups = [RowMaker(known, "test", pool, settings).rows(_example(known, text)) for text in texts]
        records = [(number, fields) for number, group in enumerate(groups, start=1) for fields in group]
        if not records:
            return []
        rows = list(checked_rows(Path("texts"), records))
        self._answerer.prepare(rows, [row for row, _ in self._prompter.show(rows)])
        results = dict(self._answerer.answer(range(len(rows))))
        answered = ((row, results[index]) for index, row in enumerate(rows))
        return [_answer(list(itertools.islice(answered, len(group)))) for group in groups]


def _example(task: Task, given: str | Mapping[str, Any]) -> Example:
    inputs = dict(given) if isinstance(given, Mapping) else {"text": given}
    candidates = inputs.pop("candidates", ())
    has_candidates = bool(candidates) and not isinstance(candidates, str)
    is_text = all(isinstance(value, str) and value.strip() for value in inputs.values())
    if inputs.keys() != set(task.inputs) or not is_text or has_candidates != task.has_candidates:
        wanted = ", ".join([*(f'"{name}": "…"' for name in task.inputs), *['"candidates": […]'] * task.has_candidates])
        raise InputError(f"Give each text of {task.name} as {{{wanted}}}, with nothing blank.")
    return Example(inputs.pop("text"), inputs=inputs, candidates=tuple(candidates))


def _answer(parts: list[tuple[Row, Result]]) -> Answer:
    """A task with many labels asks about one text in several rows."""
    values = [row.task.shape.parse(result["prediction"], row.question) for row, result in parts]
    results = [result | result["generation"] for _, result in parts]
    problems = [result["failure"] for result in results if "failure" in result]
    problems += [name for name in ("cut_off", "looped", "trimmed") if any(result.get(name) for result in results)]
    problems += ["unparsed"] * (None in values)
    readable = [value for value in values if value is not None]
    value = list(itertools.chain(*readable)) if len(readable) > 1 else next(iter(readable), None)
    text = "\n".join(result["prediction"] for result in results)
    return Answer(value, text, results[0].get("probability"), next(iter(problems), None))
