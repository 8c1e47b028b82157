"""The training loop, the same for one CPU and for many GPUs."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import DistributedDataParallelKwargs, parse_flag_from_env, set_seed
from peft.helpers import disable_input_dtype_casting
from torch.nn.functional import cross_entropy

from promptcblue.errors import DivergedError, InputError
from promptcblue.modeling.attention import use_packed_attention
from promptcblue.modeling.device import fastest_dtype, free_bytes, set_threads
from promptcblue.modeling.methods import METHODS
from promptcblue.settings import TrainSettings
from promptcblue.training.batching import MicroBatch, packed_batches, padded_batches, share_of
from promptcblue.training.examples import Example

_MIXED_PRECISION = {torch.float32: "no", torch.bfloat16: "bf16", torch.float16: "fp16"}


def start_accelerator(settings: TrainSettings) -> tuple[Any, torch.dtype]:
    """Join the other processes, if any, and choose the dtype for this device."""
    # CPU processes find each other only when told that they are on a CPU.
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    device = PartialState(cpu=on_cpu).device
    set_threads(settings.threads, device)
    dtype = fastest_dtype(device) if settings.dtype == "auto" else getattr(torch, settings.dtype)
    accelerator = Accelerator(
        cpu=on_cpu,
        mixed_precision=_MIXED_PRECISION[dtype],
        # Processes run different numbers of forward passes, so a forward pass must not communicate.
        kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
    )
    kind = accelerator.distributed_type.value
    if kind != "NO" and not kind.startswith("MULTI_"):
        raise InputError(f"Training under {kind} is not supported. Use `accelerate launch --multi_gpu` instead.")
    if accelerator.gradient_accumulation_steps != 1:
        raise InputError("Set the size of a step with --rows-per-step, and not with accelerate's accumulation.")
    return accelerator, dtype


class Trainer:
    """Attaches the method to a base model and optimises it."""

    def __init__(self, accelerator: Any, base: Any, settings: TrainSettings, longest_row: int) -> None:
        self._accelerator, self._settings = accelerator, settings
        device = accelerator.device
        self.is_packed = use_packed_attention(base)
        self.micro_batch_tokens = settings.micro_batch_tokens or (1024 if device.type == "cpu" else 4096)
        self.checkpointing = settings.gradient_checkpointing
        if self.checkpointing is None:
            needed = _activation_bytes(base) * max(self.micro_batch_tokens, longest_row)
            self.checkpointing = needed > free_bytes(device) / 2
        if self.checkpointing:
            base.gradient_checkpointing_enable({"use_reentrant": False})
        set_seed(settings.seed)
        self.model = METHODS[settings.method](base, settings)
        self._weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(self._weights, weight_decay=settings.weight_decay, fused=True)
        self._wrapped, self._optimizer = accelerator.prepare(self.model, optimizer)

    def fit(self, steps: Iterable[Sequence[Example]], count: int) -> Iterator[float]:
        """Take `count` optimiser steps, and yield the loss of each.

        Raises:
            DivergedError: The loss or the gradient is not finite.
        """
        warmup = math.ceil(self._settings.warmup_share * count)
        for number, step in zip(range(1, count + 1), steps, strict=False):
            share = number / warmup if number <= warmup else (count + 1 - number) / (count + 1 - max(warmup, 1))
            self._optimizer.param_groups[0]["lr"] = share * self._settings.learning_rate
            loss = self.backward(step)
            norm = self._accelerator.clip_grad_norm_(self._weights, self._settings.max_grad_norm or math.inf)
            # float16's loss scaler overflows on purpose now and then, and skips that step itself.
            if not math.isfinite(loss) or not (self._accelerator.scaler or math.isfinite(norm)):
                raise DivergedError(
                    f"Step {number}: the loss is {loss:.4g} and its gradient's norm {norm:.4g}, so training stopped "
                    "and saved nothing. Lower --learning-rate, or try --dtype float32."
                )
            self._optimizer.step()
            self._optimizer.zero_grad()
            yield loss

    def backward(self, step: Sequence[Example]) -> float:
        """Add the gradient of the step's mean loss per answer token, and return that loss."""
        self._wrapped.train()
        answer_tokens = sum(example.answer_length for example in step)
        batches = self._own_batches(step)
        weight = 1 / answer_tokens
        if not batches:  # A process without rows must still join the exchange of gradients.
            batches, weight = self._batches([min(step, key=lambda example: len(example.tokens))]), 0.0
        total = torch.zeros((), device=self._accelerator.device)
        for batch in batches:
            exchange = contextlib.nullcontext() if batch is batches[-1] else self._accelerator.no_sync(self._wrapped)
            # Under autocast, peft's cast of each input to float32 would be undone at once.
            with exchange, disable_input_dtype_casting(self.model):
                loss = weight * _summed_loss(self._wrapped, batch)
                self._accelerator.backward(loss * self._accelerator.num_processes)  # The exchange averages.
            total += loss.detach()
        return self._accelerator.reduce(total, "sum").item()

    @torch.no_grad()
    def loss_on(self, steps: Iterable[Sequence[Example]]) -> float:
        """The mean loss per answer token."""
        self._wrapped.eval()
        total, answer_tokens = torch.zeros((), device=self._accelerator.device), 0
        for step in steps:
            answer_tokens += sum(example.answer_length for example in step)
            for batch in self._own_batches(step):
                total += _summed_loss(self._wrapped, batch)
        return self._accelerator.reduce(total, "sum").item() / answer_tokens

    def _own_batches(self, step: Sequence[Example]) -> list[MicroBatch]:
        return self._batches(share_of(step, self._accelerator.process_index, self._accelerator.num_processes))

    def _batches(self, examples: Sequence[Example]) -> list[MicroBatch]:
        form = packed_batches if self.is_packed else padded_batches
        return form(examples, self.micro_batch_tokens, self._accelerator.device)


def _summed_loss(model: Any, batch: MicroBatch) -> torch.Tensor:
    logits = model(**batch.inputs, use_cache=False).logits[batch.label_logits]
    return cross_entropy(logits.float(), batch.labels, reduction="sum")


def _activation_bytes(model: Any) -> int:
    """Roughly what the backward pass keeps for one token: a dozen hidden states and four MLP states per layer."""
    config = model.config.get_text_config()
    mlp_width = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    return config.num_hidden_layers * (12 * config.hidden_size + 4 * mlp_width) * model.dtype.itemsize
