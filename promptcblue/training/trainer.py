"""One optimiser step, the same for one CPU and for ZeRO-3 on many machines."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from peft.helpers import disable_input_dtype_casting
from torch.nn.functional import cross_entropy

from promptcblue.errors import DivergedError, InputError
from promptcblue.generation.decoding import decoder_start
from promptcblue.modeling.attention import can_pack, packed_attention_in
from promptcblue.modeling.device import free_bytes
from promptcblue.modeling.methods import METHODS
from promptcblue.modeling.processes import largest
from promptcblue.settings import TrainSettings
from promptcblue.training.backends import Backend, ShardedBackend, zero_stage
from promptcblue.training.batching import MicroBatch, packed_batches, padded_batches, paired_batches, share_of
from promptcblue.training.examples import Example
from promptcblue.training.memory import Plan, plan_step


def plan_for(base: Any, settings: TrainSettings, device: torch.device, longest_row: int, room: float) -> Plan:
    keeps_prefix = can_pack(base.config) or base.config.model_type == "baichuan_alibi"
    if METHODS[settings.method].has_prefix and not keeps_prefix:
        if settings.gradient_checkpointing:
            raise InputError(
                f"A {base.config.model_type} model takes P-tuning v2's prefix as a cache, which transformers drops "
                "under gradient checkpointing. Lower --micro-batch-tokens instead."
            )
        settings = replace(settings, gradient_checkpointing=False)
    return plan_step(base, settings, device, longest_row, room)


class Trainer:
    """Attaches the method to a base model and optimises it for `steps` steps."""

    def __init__(self, accelerator: Any, base: Any, settings: TrainSettings, steps: int, longest_row: int) -> None:
        self.accelerator, self._settings, self._steps = accelerator, settings, steps
        self.is_packed = can_pack(base.config)
        room = -largest(-free_bytes(accelerator.device))[0]  # All processes must decide alike.
        self.plan = plan_for(base, settings, accelerator.device, longest_row, room)
        if self.plan.checkpointing:
            # ZeRO-3 empties a weight between the two passes, which torch's check of shapes would take for a fault.
            base.gradient_checkpointing_enable({"use_reentrant": False, "determinism_check": "none"})
        torch.manual_seed(settings.seed)
        self.method = METHODS[settings.method](base, settings, steps)
        self.learning_rate = self.method.learning_rate if settings.learning_rate is None else settings.learning_rate
        self.backend = (ShardedBackend if zero_stage(accelerator) else Backend)(accelerator, self.method, settings)

    def step(self, number: int, rows: Sequence[Example]) -> dict[str, float]:
        """Take step `number`, counted from 1, and return its metrics.

        Raises:
            DivergedError: The loss or the gradient is not finite.
        """
        # Dropout depends on the step alone, so a checkpoint needs no generator's state.
        torch.manual_seed(hash((self._settings.seed, number, self.accelerator.process_index)))
        warmup = math.ceil(self._settings.warmup_share * self._steps)
        share = number / warmup if number <= warmup else (self._steps + 1 - number) / (self._steps + 1 - max(warmup, 1))
        loss = self.backward(rows)
        self.method.before_step(number, self.backend)
        norm = self.backend.step(share * self.learning_rate)
        # float16's loss scaler overflows on purpose now and then, and skips that step itself.
        if not math.isfinite(loss) or not (self.accelerator.mixed_precision == "fp16" or math.isfinite(norm)):
            raise DivergedError(
                f"Step {number}: the loss is {loss:.4g} and its gradient's norm {norm:.4g}, so training stopped. "
                "Lower --learning-rate, or try --dtype float32."
            )
        self.method.after_step(number, self.backend)
        return {
            "loss": loss,
            "learning_rate": share * self.learning_rate,
            **({"grad_norm": norm} if math.isfinite(norm) else {}),
        }

    def backward(self, rows: Sequence[Example]) -> float:
        """Add the gradient of the rows' mean loss per answer token, and return that loss."""
        self.backend.model.train()
        answer_tokens = sum(example.answer_length for example in rows)
        total, passes = torch.zeros((), device=self.accelerator.device), self._passes(rows)
        # Under autocast, peft's cast of each input to float32 would be undone at once.
        with packed_attention_in(self.method.base), disable_input_dtype_casting(self.method):
            for number, (batch, weight) in enumerate(passes, start=1):
                with self.backend.accumulating(is_last=number == len(passes)):
                    loss = weight / answer_tokens * _summed_loss(self.backend.model, batch)
                    self.backend.backward(loss * self.accelerator.num_processes)  # The exchange averages.
                total += loss.detach()
        return self.accelerator.reduce(total, "sum").item()

    @torch.no_grad()
    def loss_on(self, chunks: Iterable[Sequence[Example]]) -> float:
        """The mean loss per answer token."""
        self.backend.model.eval()
        total, answer_tokens = torch.zeros((), device=self.accelerator.device), 0
        with packed_attention_in(self.method.base):
            for rows in chunks:
                answer_tokens += sum(example.answer_length for example in rows)
                for batch, weight in self._passes(rows):
                    total += weight * _summed_loss(self.method, batch)
        return self.accelerator.reduce(total, "sum").item() / answer_tokens

    def _passes(self, rows: Sequence[Example]) -> list[tuple[MicroBatch, int]]:
        """This process's micro-batches, and weightless ones while it waits for the others."""
        own = self._batches(share_of(rows, self.accelerator.process_index, self.accelerator.num_processes))
        waiting = self.backend.passes(len(own)) - len(own)
        idle = self._batches([min(rows, key=lambda example: len(example.tokens))]) * waiting if waiting else []
        return [(batch, 1) for batch in own] + [(batch, 0) for batch in idle]

    def _batches(self, examples: Sequence[Example]) -> list[MicroBatch]:
        base, limits = self.method.base, (self.plan.micro_batch_tokens, self.accelerator.device)
        if base.config.is_encoder_decoder:
            return paired_batches(examples, *limits, decoder_start(base))
        return (packed_batches if self.is_packed else padded_batches)(examples, *limits)


def _summed_loss(model: Any, batch: MicroBatch) -> torch.Tensor:
    logits = model(batch.inputs | {"use_cache": False}).logits[batch.label_logits]
    return cross_entropy(logits.float(), batch.labels, reduction="sum")
