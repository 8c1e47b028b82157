"""An estimate of what a training step needs, from the model's dimensions alone."""

from dataclasses import dataclass
from typing import Any

import torch

from promptcblue.modeling.sizes import Sizes
from promptcblue.settings import TrainSettings

_QUANTIZED_BYTES = {"nf4": 0.53, "int8": 1.0}
_ANSWER_SHARE = 0.5
"""Of a micro-batch's tokens, those that get logits. The benchmark's rows have about a fifth."""


@dataclass(frozen=True)
class Plan:
    micro_batch_tokens: int
    checkpointing: bool
    activation_bytes: float


def plan_step(model: Any, settings: TrainSettings, device: torch.device, longest_row: int, room: float) -> Plan:
    """The size of a forward pass, and whether its activations must be recomputed to fit into `room` bytes."""
    micro_batch = settings.micro_batch_tokens or (1024 if device.type == "cpu" else 4096)
    sizes, tokens, itemsize = Sizes.of(model.config), max(micro_batch, longest_row), model.dtype.itemsize
    layers = sizes.layers * (2 if model.config.is_encoder_decoder else 1)
    # The backward pass keeps about a dozen hidden states and four MLP states per layer, and the logits three times.
    layer = (12 * sizes.hidden + 4 * sizes.mlp) * itemsize
    logits = _ANSWER_SHARE * sizes.vocabulary * (8 + itemsize)
    kept, recomputed = (
        tokens * (layers * layer + logits),
        tokens * (layers * sizes.hidden * itemsize + 2 * layer + logits),
    )
    checkpointing = kept > room * 2 / 3 if settings.gradient_checkpointing is None else settings.gradient_checkpointing
    return Plan(micro_batch, checkpointing, recomputed if checkpointing else kept)


def weight_bytes(model: Any, quantize: str) -> float:
    """Of the base model. Quantisation leaves the embeddings, the head and the norms as they are."""
    unquantized = {id(layer.weight) for layer in (model.get_input_embeddings(), model.get_output_embeddings())}
    return sum(
        weight.numel()
        * _QUANTIZED_BYTES.get(quantize if weight.ndim > 1 and id(weight) not in unquantized else "", weight.itemsize)
        for weight in model.parameters()
    )


def optimizer_bytes(trainable: int) -> float:
    """Weights, gradients and Adam's two moments, in float32."""
    return 16 * trainable
