import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.job import Job, measure
from promptcblue.settings import TrainSettings
from promptcblue.training.batching import shuffled_steps
from promptcblue.training.examples import Example
from promptcblue.training.trainer import Trainer, start_accelerator


def prepare(job: Job) -> Callable[[], Any]:
    shared = {name: getattr(job, name) for name in ("model", "dtype", "rank", "alpha", "rows_per_step")}
    settings = TrainSettings(train=Path(), **shared, **job.options)
    examples = [Example.of(prompt, answer) for prompt, answer in job.rows]
    accelerator, _ = start_accelerator(settings)
    trainer = Trainer(accelerator, job.load_model(), settings, max(len(example.tokens) for example in examples))
    steps = shuffled_steps(examples, job.rows_per_step, settings.seed)
    return lambda: list(trainer.fit(steps, math.ceil(len(examples) / job.rows_per_step)))


if __name__ == "__main__":
    measure(prepare)
