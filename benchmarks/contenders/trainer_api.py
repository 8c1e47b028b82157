"""What the peers that build on transformers' `Trainer` have in common."""

from typing import Any

from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from benchmarks.job import DEVICE, Job, Rows, Work


def arguments(job: Job, folder: str, usual_batch: int) -> dict[str, Any]:
    return {
        "output_dir": folder,
        "num_train_epochs": 1,
        "gradient_accumulation_steps": job.rows_per_step // job.options.get("per_device_train_batch_size", usual_batch),
        "bf16": job.dtype == "bfloat16",
        "fp16": job.dtype == "float16",
        "use_cpu": DEVICE.type == "cpu",
        "save_strategy": "no",
        "report_to": ["none"],
        **job.options,
    }


def padding_tokenizer() -> Any:
    """The rows are tokens already, so the tokenizer only names the padding."""
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"_": 0}, "_")), eos_token="_")


def as_dataset(rows: Rows) -> Any:
    columns = ((prompt + answer, [-100] * len(prompt) + answer) for prompt, answer in rows)
    return Dataset.from_list([{"input_ids": tokens, "labels": labels} for tokens, labels in columns])


def as_work(trainer: Any) -> Work:
    def train(rows: Rows) -> None:
        trainer.train_dataset = as_dataset(rows)
        trainer.train()

    return train
