"""Frozen weights in 4 or 8 bits, through bitsandbytes."""

import contextlib
import importlib
import logging
import sys
from typing import Any

import torch
from transformers import BitsAndBytesConfig


def import_bitsandbytes_offline(is_needed: bool) -> None:
    """Import it before peft does. On some CPUs its import downloads and runs a kernel from the hub, if it can."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    downloader = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        with contextlib.nullcontext() if is_needed else contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if downloader:
            sys.modules["kernels"] = downloader


def loading_options(kind: str, dtype: torch.dtype | str) -> dict[str, Any]:
    if kind == "none":
        return {}
    if kind == "int8":
        # Outlier columns are chosen per batch, which would make a row's result depend on its neighbours.
        return {"quantization_config": BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)}
    nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": dtype}
    return {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, **nf4)}


def keep_trainable(model: Any) -> None:
    """Else one evaluation pass repacks NF4 weights for the CPU, and later gradients are silently wrong."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
