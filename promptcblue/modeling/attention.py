"""Attention over packed rows: one flat run of tokens, with no padding, in which a shared prefix appears once.

Every other layer treats tokens one by one, so this function is all that transformers' own model classes need.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "promptcblue_packed"

PACKABLE_MODELS = frozenset({"gemma3_text", "glm", "glm4", "gpt2", "llama", "mistral", "qwen2", "qwen3"})
"""Model types that mix tokens only in attention, and pass it nothing that is ignored here. A test holds each equal
to the plain model. Guessing is not safe: recurrent layers and ALiBi leak between rows without any error."""


@dataclass(frozen=True)
class PackedRows:
    """Where each row's tokens lie in the flat run."""

    slots: torch.Tensor
    """The flat index of every token of the first row, then of the second, and so on. Shared tokens recur."""
    lengths: list[int]
    shared: list[int]
    """For each row, how many of its first tokens an earlier row has put into the run."""


def packed_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packed_rows: PackedRows,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Causal attention within each row. Inputs are [1, heads, tokens, width], the output [1, tokens, heads, width]."""
    by_row = (
        states.transpose(1, 2).index_select(1, packed_rows.slots).split(packed_rows.lengths, dim=1)
        for states in (query, key, value)
    )
    outputs = []
    for shared, *states in zip(packed_rows.shared, *by_row, strict=True):
        row_query, row_key, row_value = (state.transpose(1, 2) for state in states)
        mask = _window_mask(row_key.shape[2], sliding_window, query.device)
        # The shared tokens' queries come along, because a square causal problem gets every device's fast kernel.
        output = scaled_dot_product_attention(
            row_query, row_key, row_value, mask, dropout, is_causal=mask is None, scale=scaling, enable_gqa=True
        )
        outputs.append(output.transpose(1, 2)[:, shared:])
    return torch.cat(outputs, dim=1), None


def _window_mask(length: int, window: int | None, device: torch.device) -> torch.Tensor | None:
    if window is None or length <= window:
        return None
    return torch.ones(length, length, dtype=torch.bool, device=device).tril().triu(1 - window)


def use_packed_attention(model: Any) -> bool:
    """Switch a model over if it can take packed rows, and say whether it can."""
    if model.config.model_type not in PACKABLE_MODELS:
        return False
    AttentionInterface.register(IMPLEMENTATION, packed_attention)
    model.set_attn_implementation(IMPLEMENTATION)
    return True
