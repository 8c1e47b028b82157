"""transformers' `generate`, on batches of one task's rows where it can, sorted by length."""

import itertools
from typing import Any

import torch

from benchmarks.job import DEVICE, Job, Rows, Work, measure


def prepare(job: Job) -> Work:
    model, size = job.load_model().eval(), job.options["batch"]
    model.generation_config = job.greedy()
    expected = {tuple(request["prompt"]): request["expected_length"] for request in job.options["requests"]}

    def generate(rows: Rows) -> Any:
        order = sorted(range(len(rows)), key=lambda n: (expected.get(tuple(rows[n][0]), 0), len(rows[n][0])))
        answers = {}
        for batch in (order[first : first + size] for first in range(0, len(rows), size)):
            width, limit = (max(len(rows[n][side]) for n in batch) for side in (0, 1))
            tokens = torch.tensor([[-1] * (width - len(rows[n][0])) + rows[n][0] for n in batch], device=DEVICE)
            output = model.generate(tokens.clamp(min=0), attention_mask=tokens >= 0, max_new_tokens=limit)
            for n, answer in zip(batch, output[:, width:].tolist(), strict=True):
                answers[n] = list(itertools.takewhile(lambda token: token not in job.stops, answer[: len(rows[n][1])]))
        return [(answers[n], False) for n in range(len(rows))]

    return generate


if __name__ == "__main__":
    measure(prepare)
