"""ms-swift's own `sft` pipeline, given the job's tokens in place of a data set."""

import atexit
import shutil
import tempfile
from typing import Any

from swift.pipelines.train.sft import SwiftSft

from benchmarks.contenders.trainer_api import arguments, as_work, padding_tokenizer
from benchmarks.job import DEVICE, Job, Work, measure


class _UpToTheTrainer(SwiftSft):
    def _prepare_dataset(self) -> Any:
        return [{"input_ids": [0], "labels": [0], "lengths": 1}], None

    def train(self, trainer: Any) -> Any:
        return trainer


def prepare(job: Job) -> Work:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    model = job.load_model()
    model.save_pretrained(folder)
    padding_tokenizer().save_pretrained(folder)
    settings = {
        "model": folder,
        "model_type": model.config.model_type,
        "template": "default",
        "check_model": False,  # It would ask ModelScope about the folder.
        "dataset": [folder],
        "torch_dtype": job.dtype,
        "device_map": DEVICE.type,
        "attn_impl": job.attention,
        "lora_rank": job.rank,
        "lora_alpha": job.alpha,
        "lora_dropout": 0.0,
    }
    del model
    pipeline = _UpToTheTrainer(_UpToTheTrainer.args_class(**settings, **arguments(job, folder, usual_batch=1)))
    return as_work(pipeline.run())


if __name__ == "__main__":
    measure(prepare)
