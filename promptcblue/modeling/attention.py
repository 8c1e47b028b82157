"""Attention over packed rows: one flat run of tokens, with no padding, in which a shared prefix appears once.

Every other layer treats tokens one by one, so this function is all that transformers' own model classes need.
"""

import contextlib
from collections.abc import Iterator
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

    def after_prefix(self, length: int) -> "PackedRows":
        """The same rows, in a run that starts with `length` more tokens which all of them share."""
        prefix = torch.arange(length, device=self.slots.device)
        slots = torch.cat([part for row in (self.slots + length).split(self.lengths) for part in (prefix, row)])
        return PackedRows(slots, [n + length for n in self.lengths], [n + length for n in self.shared])


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packed_rows: PackedRows,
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
    flat = [states.transpose(1, 2) for states in (query, key, value)]
    rows = packed_rows
    if prefix is not None:
        keys, values = prefix[None, :, module.layer_idx].unbind(dim=2)
        learnt = (flat[0].new_zeros(1, len(prefix), *flat[0].shape[2:]), keys, values)
        flat = [torch.cat([first.to(states.dtype), states], dim=1) for first, states in zip(learnt, flat, strict=True)]
        rows = rows.after_prefix(len(prefix))
    by_row = (states.index_select(1, rows.slots).split(rows.lengths, dim=1) for states in flat)
    outputs = []
    for shared, *states in zip(rows.shared, *by_row, strict=True):
        row_query, row_key, row_value = (state.transpose(1, 2) for state in states)
        length = row_key.shape[2]
        # A short shared part's queries come along, because a square causal problem gets every device's fastest kernel.
        skipped = shared if 2 * shared > length else 0
        mask = _mask(length, skipped, sliding_window, query.device)
        output = scaled_dot_product_attention(
            row_query[:, :, skipped:], row_key, row_value, mask, dropout, mask is None, scale=scaling, enable_gqa=True
        )
        outputs.append(output.transpose(1, 2)[:, shared - skipped :])
    return torch.cat(outputs, dim=1), None


def _mask(length: int, skipped: int, window: int | None, device: torch.device) -> torch.Tensor | None:
    """What the queries after the first `skipped` may see, or None if that is plain causal attention."""
    if not skipped and (window is None or length <= window):
        return None
    visible = torch.ones(length - skipped, length, dtype=torch.bool, device=device).tril(skipped)
    return visible if window is None else visible.triu(skipped + 1 - window)


def can_pack(config: Any) -> bool:
    return config.model_type in PACKABLE_MODELS


@contextlib.contextmanager
def packed_attention_in(model: Any) -> Iterator[None]:
    """Switch a model that can take packed rows over to them, and back for generation."""
    usual = model.config._attn_implementation
    AttentionInterface.register(IMPLEMENTATION, packed_attention)
    model.config._attn_implementation = IMPLEMENTATION if can_pack(model.config) else usual
    try:
        yield
    finally:
        model.config._attn_implementation = usual
