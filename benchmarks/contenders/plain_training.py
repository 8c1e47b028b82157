"""transformers and peft in a bare loop over length-sorted batches: the peer where TRL cannot be installed."""

import torch
from peft import LoraConfig, get_peft_model

from benchmarks.job import DEVICE, Job, Rows, Work, measure


def prepare(job: Job) -> Work:
    base = job.load_model()
    if job.options.get("gradient_checkpointing"):
        base.gradient_checkpointing_enable({"use_reentrant": False})
    config = LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", r=job.rank, lora_alpha=job.alpha)
    model = get_peft_model(base, config).train()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 2e-4, fused=True)
    size = job.options["batch"]

    def train(rows: Rows) -> None:
        for start in range(0, len(rows), job.rows_per_step):
            step = sorted(rows[start : start + job.rows_per_step], key=lambda row: len(row[0]) + len(row[1]))
            answer_tokens = sum(len(answer) for _, answer in step)
            for batch in (step[first : first + size] for first in range(0, len(step), size)):
                tokens = _padded([prompt + answer for prompt, answer in batch], 0)
                labels = _padded([[-100] * len(prompt) + answer for prompt, answer in batch], -100)
                with torch.autocast(DEVICE.type, base.dtype, enabled=base.dtype != torch.float32):
                    loss = model(tokens, labels=labels, num_items_in_batch=answer_tokens, use_cache=False).loss
                loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return train


def _padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=DEVICE)


if __name__ == "__main__":
    measure(prepare)
