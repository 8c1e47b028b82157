"""Greedy decoding in batches of similar length, from which each row leaves as soon as it is finished.

This is not `model.generate`, which keeps finished rows in the batch and applies whatever sampling settings and
repetition penalty the model's author shipped.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from promptcblue.errors import DivergedError
from promptcblue.modeling.device import free_bytes

_PROMPT_TOKENS_PER_BATCH = 16_384
_SHORTEST_SHARE = 0.6
"""A prompt joins a batch only if it has this share of the longest one's length, because padding is computed too."""


@dataclass
class Request:
    index: int
    prompt: list[int]
    max_new_tokens: int
    trimmed: bool = False
    answer: list[int] = field(default_factory=list)
    stopped: bool = False
    """Whether the model ended the answer itself."""

    @property
    def is_finished(self) -> bool:
        return self.stopped or len(self.answer) >= self.max_new_tokens


def decode(model: Any, requests: Sequence[Request], stops: Collection[int], batch_rows: int) -> Iterator[Request]:
    """Answer the requests, and yield each when it is finished. The longest go first, to meet a lack of memory early."""
    cache_tokens = free_bytes(model.device) // (2 * _cache_bytes_per_token(model))
    batch: list[Request] = []
    for request in sorted(requests, key=lambda request: -len(request.prompt)):
        if batch and not _fit_together([*batch, request], batch_rows, cache_tokens):
            yield from _decode_batch(model, batch, stops)
            batch = []
        batch.append(request)
    yield from _decode_batch(model, batch, stops)


def _fit_together(batch: list[Request], batch_rows: int, cache_tokens: int) -> bool:
    width = len(batch[0].prompt)
    return (
        len(batch) <= batch_rows
        and len(batch[-1].prompt) >= _SHORTEST_SHARE * width
        and len(batch) * width <= _PROMPT_TOKENS_PER_BATCH
        and len(batch) * (width + max(request.max_new_tokens for request in batch)) <= cache_tokens
    )


def _cache_bytes_per_token(model: Any) -> int:
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    cached_heads = getattr(config, "num_key_value_heads", None) or heads
    return 2 * config.num_hidden_layers * cached_heads * head_width * model.dtype.itemsize


@torch.inference_mode()
def _decode_batch(model: Any, batch: list[Request], stops: Collection[int]) -> Iterator[Request]:
    width = max((len(request.prompt) for request in batch), default=0)
    tokens = torch.tensor([[0] * (width - len(r.prompt)) + r.prompt for r in batch], device=model.device)
    mask = torch.tensor([[0] * (width - len(r.prompt)) + [1] * len(r.prompt) for r in batch], device=model.device)
    caches: dict[str, Any] = {}
    while batch:
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = model(tokens, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1, **caches)
        # The cache's name depends on the model family and on transformers' version.
        caches = {name: value for name, value in output.items() if hasattr(value, "reorder_cache")}
        best = output.logits[:, -1].max(dim=-1)
        if not best.values.isfinite().all():
            raise DivergedError("The model's output is not finite. Try --dtype float32, or check its weights.")
        for request, token in zip(batch, best.indices.tolist(), strict=True):
            request.stopped = token in stops
            if not request.stopped:
                request.answer.append(token)
        tokens, mask = best.indices[:, None], torch.cat([mask, mask.new_ones(len(batch), 1)], dim=1)
        if finished := [request for request in batch if request.is_finished]:
            yield from finished
            kept = [row for row, request in enumerate(batch) if not request.is_finished]
            batch, tokens, mask = [batch[row] for row in kept], tokens[kept], mask[kept]
            for cache in caches.values():
                cache.reorder_cache(torch.tensor(kept, dtype=torch.long))
