from collections.abc import Callable
from typing import Any

from benchmarks.job import Job, measure
from promptcblue.generation.decoding import Request, decode
from promptcblue.modeling.steering import Steering
from promptcblue.modeling.tuned import Speaker
from promptcblue.settings import GenerateSettings


def prepare(job: Job) -> Callable[[], Any]:
    model = Speaker(job.load_model().eval(), Steering())
    requests = [Request(index, prompt, len(answer)) for index, (prompt, answer) in enumerate(job.rows)]
    return lambda: list(decode(model, requests, stops=(), batch_rows=GenerateSettings().batch_rows))


if __name__ == "__main__":
    measure(prepare)
