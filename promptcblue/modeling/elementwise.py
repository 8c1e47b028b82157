"""The norms, the rotation and the MLP's gate through `torch.compile`, which makes one pass over memory of each.

These few small functions compile in seconds, and once for all layers and lengths.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from promptcblue.modeling.patching import replaced


@functools.cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=True)


@functools.cache
def can_compile(device: torch.device) -> bool:
    """It takes a C++ compiler and Python's headers, and Triton on a GPU."""
    try:
        compiled(_twice)(torch.ones(2, device=device))
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def compiled_elementwise_in(model: Any) -> Iterator[None]:
    """For the model types that take packed rows, whose gated MLPs are all alike."""
    with contextlib.ExitStack() as stack:
        source: Any = inspect.getmodule(type(model))
        if hasattr(source, "apply_rotary_pos_emb"):
            stack.enter_context(replaced(source, "apply_rotary_pos_emb", compiled(source.apply_rotary_pos_emb)))
        for part in model.modules():
            if hasattr(part, "gate_proj"):
                stack.enter_context(replaced(part, "forward", functools.partial(_gated_mlp, part)))
            elif type(part).__name__.endswith("RMSNorm") and not hasattr(part.weight, "ds_id"):
                stack.enter_context(replaced(part, "forward", functools.partial(compiled(type(part).forward), part)))
        yield


def _gated_mlp(mlp: Any, hidden: torch.Tensor) -> torch.Tensor:
    return mlp.down_proj(compiled(_gated)(mlp.act_fn.forward, mlp.gate_proj(hidden), mlp.up_proj(hidden)))


def _gated(activation: Any, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return activation(gate) * up


def _twice(x: torch.Tensor) -> torch.Tensor:
    return x + x
