"""A frozen linear layer and its low-rank update as one operation, in the forward and in the backward pass.

peft scales and adds the update in passes of their own over the layer's whole output, and autograd then adds the two
input gradients. Here each sum happens inside a matrix product.
"""

from collections.abc import Callable
from typing import Any

import torch

Factors = Callable[[Any], tuple[torch.Tensor, torch.Tensor]]
"""From a peft layer, `down` [rank, inputs] and `up` [outputs, rank], whose product is the scaled update."""


_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """In float32 on a CPU torch calls MKL, which on AMD's processors has half the speed of oneDNN."""
    if _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    return torch.nn.functional.linear(x, weight, bias)


class _LowRankLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, down: torch.Tensor, up: torch.Tensor
    ) -> Any:
        rows = x.reshape(-1, x.shape[-1])
        narrow = rows @ down.T
        ctx.save_for_backward(rows, narrow, weight, down, up)
        output = _linear(x, weight, bias)
        output.view(len(rows), -1).addmm_(narrow, up.T)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        rows, narrow, weight, down, up = ctx.saved_tensors
        flat = gradient.reshape(len(rows), -1)
        to_narrow = flat @ up
        to_x = (
            _linear(flat, weight.T).addmm_(to_narrow, down).view(*gradient.shape[:-1], -1)
            if ctx.needs_input_grad[0]
            else None
        )
        return to_x, None, None, to_narrow.T @ rows, flat.T @ narrow


def fuse(layer: Any, factors: Factors, dtype: torch.dtype) -> None:
    """Give a peft layer the fused pass, if its frozen weight can be read as it is: not quantised, not sharded."""
    frozen = layer.get_base_layer()
    if type(frozen) is not torch.nn.Linear or frozen.weight.dtype != dtype or hasattr(frozen.weight, "ds_id"):
        return
    if hasattr(frozen, "_hf_hook"):  # accelerate moves this layer's input or weight when it is called.
        return

    def forward(x: torch.Tensor) -> torch.Tensor:
        down, up = factors(layer)
        return _LowRankLinear.apply(x.to(dtype), frozen.weight, frozen.bias, down.to(dtype), up.to(dtype))

    layer.forward = forward
