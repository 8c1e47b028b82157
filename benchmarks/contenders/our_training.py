from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.job import Job, measure
from promptcblue.modeling.methods import METHODS
from promptcblue.modeling.steering import placeholders
from promptcblue.settings import TrainSettings
from promptcblue.training.backends import start_accelerator
from promptcblue.training.examples import Example
from promptcblue.training.trainer import Trainer


def prepare(job: Job) -> Callable[[], Any]:
    shared = {name: getattr(job, name) for name in ("model", "dtype", "rank", "alpha", "rows_per_step")}
    settings = TrainSettings(train=Path(), **shared, **job.options)
    opening = placeholders(settings.virtual_tokens * METHODS[settings.method].has_prompt)
    examples = [Example.of(opening + prompt, answer) for prompt, answer in job.rows]
    accelerator, _ = start_accelerator(settings)
    steps = [examples[start : start + job.rows_per_step] for start in range(0, len(examples), job.rows_per_step)]
    trainer = Trainer(accelerator, job.load_model(), settings, len(steps), max(len(each.tokens) for each in examples))
    return lambda: [trainer.step(number, rows) for number, rows in enumerate(steps, start=1)]


if __name__ == "__main__":
    measure(prepare)
