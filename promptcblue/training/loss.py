"""The loss of a micro-batch, for which the last MLP and the head see only the tokens that predict an answer."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from promptcblue.modeling.attention import can_pack
from promptcblue.modeling.patching import replaced
from promptcblue.modeling.products import Product, is_readable
from promptcblue.training.batching import MicroBatch


def logits_per_chunk(device: torch.device) -> int:
    return 2**25 if device.type == "cpu" else 2**28


def can_chunk(base: Any) -> bool:
    changes_logits = getattr(base.config, "final_logit_softcapping", None)
    return can_pack(base.config) and is_readable(base.get_output_embeddings()) and not changes_logits


class AnswerLoss:
    def __init__(self, base: Any) -> None:
        self._head = base.get_output_embeddings()
        self._is_chunked, is_packed = can_chunk(base) and isinstance(self._head.forward, Product), can_pack(base.config)
        self._last_mlp = [layer.mlp for layer in base.modules() if hasattr(layer, "mlp")][-1] if is_packed else None

    @contextlib.contextmanager
    def summed(self, model: Any, batch: MicroBatch) -> Iterator[torch.Tensor]:
        """Make the backward pass inside this context, as it may compute the last layer again."""
        with contextlib.ExitStack() as stack:
            if (mlp := self._last_mlp) and batch.answer_slots is not None:
                stack.enter_context(replaced(mlp, "forward", partial(_only_at, batch.answer_slots, mlp.forward)))
            yield self._summed(model, batch)

    def _summed(self, model: Any, batch: MicroBatch) -> torch.Tensor:
        inputs, product = batch.inputs | {"use_cache": False}, self._head.forward
        if not self._is_chunked:
            return cross_entropy(model(inputs).logits[batch.label_logits].float(), batch.labels, reduction="sum")
        with replaced(self._head, "forward", lambda hidden: hidden):
            hidden = model(inputs).logits[batch.label_logits]
        return _ChunkedLoss.apply(hidden.to(product.dtype), product, batch.labels)


def _only_at(slots: torch.Tensor, mlp: Callable[[torch.Tensor], torch.Tensor], hidden: torch.Tensor) -> torch.Tensor:
    """No other token reads what the last MLP makes of a token, so those without a label may get zeros."""
    kept = mlp(hidden.index_select(1, slots))
    return kept.new_zeros(hidden.shape).index_copy(1, slots, kept)


class _ChunkedLoss(torch.autograd.Function):
    """Each chunk's logits give their gradient at once, and so are never kept."""

    @staticmethod
    def forward(ctx: Any, hidden: torch.Tensor, head: Product, labels: torch.Tensor) -> torch.Tensor:
        size = max(1, logits_per_chunk(hidden.device) // len(head.weight))
        at_once = 8 if hidden.is_cpu else size  # So that the float32 copies stay in a CPU's cache.
        total, gradients = hidden.new_zeros((), dtype=torch.float32), []
        for states, targets in zip(hidden.split(size), labels[:, None].split(size), strict=True):
            logits = head.forward(states)
            for part, wanted in zip(logits.split(at_once), targets.split(at_once), strict=True):
                logarithms = part.log_softmax(dim=1, dtype=torch.float32)
                of_wanted = logarithms.gather(1, wanted)
                total -= of_wanted.sum()
                part.copy_(logarithms.exp_().scatter_(1, wanted, of_wanted.expm1()))
            if ctx.needs_input_grad[0]:
                gradients.append(head.backward(logits))
        ctx.save_for_backward(*gradients)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return torch.cat(ctx.saved_tensors).float() * gradient, None, None
