"""Tuning methods. Training finds one by name and never asks which it has."""

from promptcblue.modeling.methods.adalora import AdaLora
from promptcblue.modeling.methods.bottleneck import BottleneckAdapter
from promptcblue.modeling.methods.lora import Lora
from promptcblue.modeling.methods.method import Method, Tensors, Weights
from promptcblue.modeling.methods.p_tuning import PTuning, PTuningV2

__all__ = ["METHODS", "Method", "Tensors", "Weights"]

METHODS: dict[str, type[Method]] = {
    "lora": Lora,
    "adalora": AdaLora,
    "adapter": BottleneckAdapter,
    "p-tuning": PTuning,
    "p-tuning-v2": PTuningV2,
}
