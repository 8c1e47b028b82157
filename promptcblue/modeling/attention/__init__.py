"""Attention over packed rows: one flat run of tokens, with no padding, in which a shared prefix appears once.

Every other layer treats tokens one by one, so this function is all that transformers' own model classes need.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AttentionInterface

from promptcblue.modeling.attention import blockwise, flash
from promptcblue.modeling.attention.cached import CachedRows
from promptcblue.modeling.attention.packed_rows import PackedRows

__all__ = ["PACKABLE_MODELS", "PackedRows", "can_pack", "packed_attention_in"]

_IMPLEMENTATION = "promptcblue_packed"

PACKABLE_MODELS = frozenset({"gemma3_text", "glm", "glm4", "gpt2", "llama", "mistral", "qwen2", "qwen3"})
"""Model types that mix tokens only in attention, and pass it nothing that is ignored here. A test holds each equal
to the plain model. Guessing is not safe: recurrent layers and ALiBi leak between rows without any error."""


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packed_rows: PackedRows | CachedRows,
    prefix: torch.Tensor | None = None,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Causal attention within each row. Inputs are [1, heads, tokens, width], the output [1, tokens, heads, width].

    Args:
        prefix: Learnt keys and values that come before every row, as in `Steering`.
    """
    query, key, value = (states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value))
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if isinstance(packed_rows, CachedRows):
        return packed_rows.attend(module.layer_idx, query, key, value, scale, sliding_window)[None], None
    if prefix is not None:
        keys, values = prefix[:, module.layer_idx].to(value).unbind(dim=1)
        key, value, packed_rows = torch.cat([keys, key]), torch.cat([values, value]), packed_rows.after(len(prefix))
    kernel = flash if flash.supports(query) else blockwise
    return kernel.attend(query, key, value, packed_rows, scale, sliding_window, dropout)[None], None


def can_pack(config: Any) -> bool:
    return config.model_type in PACKABLE_MODELS


@contextlib.contextmanager
def packed_attention_in(model: Any) -> Iterator[None]:
    """Switch a model that can take packed rows over to them, and back afterwards."""
    usual = model.config._attn_implementation
    AttentionInterface.register(_IMPLEMENTATION, _packed_attention)
    model.config._attn_implementation = _IMPLEMENTATION if can_pack(model.config) else usual
    try:
        yield
    finally:
        model.config._attn_implementation = usual
