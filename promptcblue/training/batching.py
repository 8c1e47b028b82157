"""From examples to steps, from a step to each process's share, and from a share to forward passes."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from promptcblue.modeling.attention import PackedRows
from promptcblue.training.examples import Example


@dataclass(frozen=True)
class MicroBatch:
    inputs: dict[str, Any]
    """Keyword arguments of the model."""
    labels: torch.Tensor
    """The answer tokens of all rows, flat."""
    label_logits: Any
    """The index that picks one row of the model's logits for each label."""


def shuffled_steps(examples: Sequence[Example], rows_per_step: int, seed: int) -> Iterator[list[Example]]:
    """Endless steps. Each epoch has every row once, so its last step may be smaller."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(examples, len(examples))
        yield from (order[start : start + rows_per_step] for start in range(0, len(order), rows_per_step))


def share_of(step: Sequence[Example], process: int, processes: int) -> list[Example]:
    """One process's rows. Each row, longest first, goes to the process with the fewest tokens so far."""
    loads, share = [0] * processes, []
    for example in sorted(step, key=lambda example: -len(example.tokens)):
        lightest = loads.index(min(loads))
        loads[lightest] += len(example.tokens)
        if lightest == process:
            share.append(example)
    return share


def packed_batches(examples: Sequence[Example], most_tokens: int, device: torch.device) -> list[MicroBatch]:
    """Rows without padding. In sorted order, a row shares its longest possible prefix with the one before it."""
    groups: list[list[tuple[Example, int]]] = []
    used = 0
    for example in sorted(examples, key=lambda example: example.tokens):
        shared = _shared_length(groups[-1][-1][0], example) if groups else 0
        if not groups or used + len(example.tokens) - shared > most_tokens:
            groups.append([])
            used = shared = 0
        groups[-1].append((example, shared))
        used += len(example.tokens) - shared
    return [_pack(group, device) for group in groups]


def _shared_length(earlier: Example, later: Example) -> int:
    # A row's last token predicts nothing, so it is never fed to the model.
    pairs = zip(earlier.tokens[:-1], later.tokens[:-1], strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _pack(group: list[tuple[Example, int]], device: torch.device) -> MicroBatch:
    tokens: list[int] = []
    positions: list[int] = []
    slots: list[int] = []
    predicting: list[int] = []
    row_slots: list[int] = []
    for example, shared in group:
        own = example.tokens[shared:-1]
        row_slots = [*row_slots[:shared], *range(len(tokens), len(tokens) + len(own))]
        tokens += own
        positions += range(shared, len(row_slots))
        slots += row_slots
        predicting += row_slots[example.prompt_length - 1 :]
    inputs = {
        "input_ids": torch.tensor([tokens], device=device),
        "position_ids": torch.tensor([positions], device=device),
        "logits_to_keep": torch.tensor(predicting, device=device),
        "packed_rows": PackedRows(
            slots=torch.tensor(slots, device=device),
            lengths=[len(example.tokens) - 1 for example, _ in group],
            shared=[shared for _, shared in group],
        ),
    }
    return MicroBatch(inputs, _labels([example for example, _ in group], device), label_logits=0)


def padded_batches(examples: Sequence[Example], most_tokens: int, device: torch.device) -> list[MicroBatch]:
    """Rows of similar length, for models that cannot take packed ones."""
    groups: list[list[Example]] = []
    for example in sorted(examples, key=lambda example: -len(example.tokens)):
        if not groups or (len(groups[-1]) + 1) * len(groups[-1][0].tokens) > most_tokens:
            groups.append([])
        groups[-1].append(example)
    return [_pad(group, device) for group in groups]


def _pad(group: list[Example], device: torch.device) -> MicroBatch:
    # Padding on the right needs no mask: a causal model never looks ahead.
    width = len(group[0].tokens) - 1
    rows = [[*example.tokens[:-1], *[0] * (width + 1 - len(example.tokens))] for example in group]
    places = [
        (row, column - width)  # Counted from the end, because only the last columns get logits.
        for row, example in enumerate(group)
        for column in range(example.prompt_length - 1, len(example.tokens) - 1)
    ]
    inputs = {"input_ids": torch.tensor(rows, device=device), "logits_to_keep": -min(column for _, column in places)}
    return MicroBatch(inputs, _labels(group, device), tuple(torch.tensor(places, device=device).T))


def _labels(examples: list[Example], device: torch.device) -> torch.Tensor:
    return torch.tensor([token for each in examples for token in each.tokens[each.prompt_length :]], device=device)
