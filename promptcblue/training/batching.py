"""From a step to each process's share, and from a share to forward passes."""

import itertools
from collections.abc import Sequence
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
    return [_pad(group, device) for group in _similar_lengths(examples, most_tokens)]


def paired_batches(examples: Sequence[Example], most_tokens: int, device: torch.device, start: int) -> list[MicroBatch]:
    """For encoder-decoder models: the prompt goes to the encoder, and the answer, after `start`, to the decoder."""
    batches = []
    for group in _similar_lengths(examples, most_tokens):
        prompts = [each.tokens[: each.prompt_length] for each in group]
        answers = [[start, *each.tokens[each.prompt_length : -1]] for each in group]
        inputs = {
            "input_ids": _padded(prompts, device),
            "attention_mask": _padded([[1] * len(prompt) for prompt in prompts], device),
            "decoder_input_ids": _padded(answers, device),
        }
        is_answer = _padded([[1] * len(answer) for answer in answers], device).bool()
        batches.append(MicroBatch(inputs, _labels(group, device), is_answer))
    return batches


def _similar_lengths(examples: Sequence[Example], most_tokens: int) -> list[list[Example]]:
    groups: list[list[Example]] = []
    for example in sorted(examples, key=lambda example: -len(example.tokens)):
        if not groups or (len(groups[-1]) + 1) * len(groups[-1][0].tokens) > most_tokens:
            groups.append([])
        groups[-1].append(example)
    return groups


def _padded(rows: Sequence[Sequence[int]], device: torch.device) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)


def _pad(group: list[Example], device: torch.device) -> MicroBatch:
    # Padding on the right needs no mask: a causal model never looks ahead.
    width = len(group[0].tokens) - 1
    tokens = _padded([example.tokens[:-1] for example in group], device)
    places = [
        (row, column - width)  # Counted from the end, because only the last columns get logits.
        for row, example in enumerate(group)
        for column in range(example.prompt_length - 1, len(example.tokens) - 1)
    ]
    inputs = {"input_ids": tokens, "logits_to_keep": -min(column for _, column in places)}
    return MicroBatch(inputs, _labels(group, device), tuple(torch.tensor(places, device=device).T))


def _labels(examples: list[Example], device: torch.device) -> torch.Tensor:
    return torch.tensor([token for each in examples for token in each.tokens[each.prompt_length :]], device=device)
