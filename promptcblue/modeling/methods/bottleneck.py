"""Bottleneck adapters (Houlsby et al., 2019), after the attention and the MLP of every layer."""

from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from promptcblue.errors import InputError
from promptcblue.modeling.methods.method import Method
from promptcblue.settings import TrainSettings

_OUTPUT_LAYERS = {"o_proj", "out_proj", "dense", "c_proj", "o", "down_proj", "dense_4h_to_h", "fc2", "wo", "w2"}
"""What the model families call the last product of a sublayer."""


class Bottleneck(nn.Module):
    def __init__(self, layer: nn.Module, width: int, size: int, dropout: float) -> None:
        super().__init__()
        self.layer, self.dropout = layer, nn.Dropout(dropout)
        self.down, self.up = nn.Linear(width, size), nn.Linear(size, width)
        nn.init.zeros_(self.up.weight)  # So that training starts from the base model.
        nn.init.zeros_(self.up.bias)

    @property
    def weight(self) -> Any:
        return self.layer.weight  # T5 looks at its dtype.

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        hidden = self.layer(hidden)
        narrow = nn.functional.gelu(self.down(self.dropout(hidden).to(self.down.weight.dtype)))
        return hidden + self.up(narrow).to(hidden.dtype)


class BottleneckAdapter(Method):
    learning_rate = 3e-4

    def __init__(self, base: Any, settings: TrainSettings, steps: int) -> None:
        super().__init__(base, settings, steps)
        for name, layer in list(base.named_modules()):
            if name.rpartition(".")[2] in _OUTPUT_LAYERS and isinstance(layer, nn.Linear | Conv1D):
                width = layer.nf if isinstance(layer, Conv1D) else layer.out_features
                adapted = Bottleneck(layer, width, settings.bottleneck_size, settings.dropout)
                for added in (adapted.down, adapted.up):
                    added.to(layer.weight.device)
                base.set_submodule(name, adapted)
        if not self.trainable():
            raise InputError(f"No layer of a {base.config.model_type} model is known to take an adapter. Use LoRA.")
