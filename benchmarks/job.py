"""The work that every contender is given. Peers import this from their own environments, without promptcblue."""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

_DIMENSIONS = (
    "model_type vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
)
SHAPES: dict[str, dict[str, Any]] = {
    name: dict(zip(_DIMENSIONS.split(), values, strict=True))
    for name, values in {
        "tiny": ("llama", 512, 32, 64, 2, 4, 2),
        "0.5b": ("qwen2", 151_936, 896, 4864, 24, 14, 2),  # Qwen2.5-0.5B
        "7b": ("qwen2", 152_064, 3584, 18_944, 28, 28, 4),  # Qwen2.5-7B
        "13b": ("llama", 55_296, 5120, 13_824, 40, 40, 40),  # Chinese-LLaMA-2-13B
    }.items()
}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

Rows = list[tuple[list[int], list[int]]]
"""Each row's prompt and answer tokens. For generation, the answer's length is the limit."""
Work = Callable[[Rows], Any]


@dataclass(frozen=True)
class Job:
    model: str
    """A model's name, or one of `SHAPES`, which gets random weights."""
    dtype: str
    rows: Rows
    warm_up: Rows
    """These go first and untimed, so that compiling and the first use of memory count as start-up."""
    options: dict[str, Any] = field(default_factory=dict)
    """The contender's own settings."""
    stops: list[int] = field(default_factory=list)
    attention: str = "sdpa"
    rank: int = 16
    alpha: int = 32
    rows_per_step: int = 16

    def greedy(self) -> Any:
        return GenerationConfig(do_sample=False, eos_token_id=self.stops or -1, pad_token_id=(*self.stops, 0)[0])

    def load_model(self) -> Any:
        options = {"dtype": getattr(torch, self.dtype), "attn_implementation": self.attention}
        if self.model not in SHAPES:
            return AutoModelForCausalLM.from_pretrained(self.model, device_map=DEVICE, **options)
        torch.manual_seed(0)
        config = AutoConfig.for_model(
            **SHAPES[self.model], max_position_embeddings=32_768, tie_word_embeddings=self.model == "0.5b"
        )
        with DEVICE:
            return AutoModelForCausalLM.from_config(config, **options)


def measure(prepare: Callable[[Job], Work]) -> None:
    """A contender's main program: time the function that `prepare` returns, and print the result as the last line."""
    job = Job(**json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
    work = prepare(job)
    for rows in (job.warm_up, job.rows):
        started = time.perf_counter()
        answers = work(rows)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else resident
    print("\n" + json.dumps({"seconds": seconds, "peak_gb": peak / 1e9, "answers": answers}))
