"""transformers' `generate` on length-sorted batches."""

import torch

from benchmarks.job import DEVICE, Job, Rows, Work, measure


def prepare(job: Job) -> Work:
    model = job.load_model().eval()
    model.generation_config.eos_token_id = None
    size = job.options["batch"]

    def generate(rows: Rows) -> None:
        rows = sorted(rows, key=lambda row: len(row[0]))
        for batch in (rows[first : first + size] for first in range(0, len(rows), size)):
            width = len(batch[-1][0])
            tokens = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt, _ in batch], device=DEVICE)
            length = max(len(answer) for _, answer in batch)
            model.generate(tokens.clamp(min=0), attention_mask=tokens >= 0, max_new_tokens=length, do_sample=False)

    return generate


if __name__ == "__main__":
    measure(prepare)
