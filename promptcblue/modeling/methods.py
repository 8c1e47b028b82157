"""Tuning methods. Training finds one by name and never asks which it has."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from transformers.pytorch_utils import Conv1D

from promptcblue.errors import InputError
from promptcblue.settings import TrainSettings


def attach_lora(model: Any, settings: TrainSettings) -> Any:
    """Freeze the model and add LoRA to every linear layer but the head. peft keeps the new weights in float32."""
    config = LoraConfig(
        task_type="CAUSAL_LM",
        target_modules="all-linear",
        r=settings.rank,
        lora_alpha=settings.alpha,
        lora_dropout=settings.dropout,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    return get_peft_model(model, config)


METHODS: dict[str, Callable[[Any, TrainSettings], Any]] = {"lora": attach_lora}


def load_adapter(model: Any, run: Path) -> Any:
    try:
        tuned = PeftModel.from_pretrained(model, str(run))
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"The adapter in {run} is damaged or belongs to another base model: {cause}") from error
    # Merging saves the adapter's products, but half precision would round much of a small update away.
    return tuned.merge_and_unload() if model.dtype == torch.float32 else tuned.get_base_model()
