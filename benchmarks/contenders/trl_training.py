import tempfile
from collections.abc import Callable
from typing import Any

from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

from benchmarks.job import DEVICE, Job, measure


def prepare(job: Job) -> Callable[[], Any]:
    rows = [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for prompt, answer in job.rows]
    batch = job.options.get("per_device_train_batch_size", 8)
    config = SFTConfig(
        output_dir=tempfile.gettempdir(),
        num_train_epochs=1,
        gradient_accumulation_steps=job.rows_per_step // batch,
        max_length=None,  # The default would cut long rows, and so do less work.
        bf16=job.dtype == "bfloat16",
        fp16=job.dtype == "float16",
        use_cpu=DEVICE.type == "cpu",
        save_strategy="no",
        report_to="none",
        **job.options,
    )
    # The rows are tokens already, so the tokenizer only names the padding.
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"_": 0}, "_")), eos_token="_")
    return SFTTrainer(
        job.load_model(),
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", r=job.rank, lora_alpha=job.alpha),
    ).train


if __name__ == "__main__":
    measure(prepare)
