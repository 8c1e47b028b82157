"""The trainer against plain transformers and peft, one row at a time."""

import copy
import random
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from promptcblue import samples
from promptcblue.errors import DivergedError
from promptcblue.modeling.attention import PACKABLE_MODELS
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.loading import BaseModel
from promptcblue.rows import read_rows
from promptcblue.settings import TrainSettings
from promptcblue.training.batching import packed_batches, share_of, shuffled_steps
from promptcblue.training.examples import Example
from promptcblue.training.trainer import Trainer, start_accelerator
from tests.tiny import make_model


def random_examples():
    """Rows that share prefixes at several depths, into the answer too, with one row twice and one inside another."""
    draw = random.Random(0)
    stem = draw.choices(range(3, 259), k=14)
    rows = [
        (stem[: draw.randrange(12)] + draw.choices(range(3, 259), k=draw.randint(1, 20)), draw.choices(range(259), k=n))
        for n in range(1, 8)
    ]
    rows += [rows[0], (stem[:6], stem[6:10]), (stem[:8], stem[8:])]
    return [Example.of(*pair) for pair in rows]


def make_trainer(base, **options):
    settings = TrainSettings(model="", train=Path(), dtype="float32", **options)
    return Trainer(start_accelerator(settings)[0], base, settings, longest_row=64)


def trainer_and_plain_twin(base, **options):
    twin = copy.deepcopy(base)
    trainer = make_trainer(base, **options)
    for name, weight in trainer.model.named_parameters():
        if "lora_B" in name:  # At zero, half of the gradients would be zero too.
            torch.nn.init.normal_(weight, std=0.02)
    plain = get_peft_model(twin, LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear"))
    plain.load_state_dict(trainer.model.state_dict())
    return trainer, plain


def plain_backward(plain, examples):
    total, answer_tokens = 0.0, sum(example.answer_length for example in examples)
    for example in examples:
        tokens = torch.tensor([list(example.tokens)])
        labels = tokens.clone()
        labels[0, : example.prompt_length] = -100
        loss = plain(input_ids=tokens, labels=labels).loss * example.answer_length / answer_tokens
        loss.backward()
        total += loss.item()
    return total


def assert_same_loss_and_gradients(trainer, plain, examples):
    expected = plain_backward(plain, examples)
    assert trainer.backward(examples) == pytest.approx(expected, rel=1e-5)
    assert trainer.loss_on([examples[:1], examples[1:]]) == pytest.approx(expected, rel=1e-5)
    ours = dict(trainer.model.named_parameters())
    gradients = {name: weight.grad for name, weight in plain.named_parameters() if weight.requires_grad}
    assert gradients
    for name, gradient in gradients.items():
        assert (ours[name].grad - gradient).norm() < 1e-4 * gradient.norm(), name


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("family", [*sorted(PACKABLE_MODELS), "bloom", "lfm2"])
@pytest.mark.parametrize(("tokens", "checkpointing"), [(1000, False), (50, True), (1, False)])
def test_loss_and_gradients_equal_plain_peft(family, tokens, checkpointing):
    options = {"micro_batch_tokens": tokens, "gradient_checkpointing": checkpointing}
    trainer, plain = trainer_and_plain_twin(make_model(family), **options)
    assert trainer.is_packed == (family in PACKABLE_MODELS)
    assert_same_loss_and_gradients(trainer, plain, random_examples())


def test_loss_and_gradients_equal_plain_peft_on_real_weights():
    base = BaseModel.open(samples.MODEL)
    encoder, rows = ChatEncoder(base, ChatFormat.of(base)), read_rows(samples.DEV)[:3]
    examples = map(
        Example.of, encoder.prompts([row.prompt for row in rows]), encoder.answers([row.target for row in rows])
    )
    assert_same_loss_and_gradients(*trainer_and_plain_twin(base.load_weights(torch.float32, "cpu")), list(examples))


def test_steps_equal_a_plain_adamw_loop():
    trainer, plain = trainer_and_plain_twin(make_model(), learning_rate=1e-2, warmup_share=0.5)
    examples, expected = random_examples(), []
    optimizer = torch.optim.AdamW(plain.parameters(), weight_decay=0)
    for share in (1 / 2, 1, 2 / 3, 1 / 3):
        optimizer.param_groups[0]["lr"] = share * 1e-2
        expected.append(plain_backward(plain, examples))
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    assert list(trainer.fit([examples] * 9, count=4)) == pytest.approx(expected, rel=1e-4)


def test_a_non_finite_loss_stops_training():
    base = make_model()
    base.lm_head.weight.data[5, 0] = float("nan")
    with pytest.raises(DivergedError, match="Step 1: the loss is nan"):
        list(make_trainer(base).fit([random_examples()], count=1))


TOKENS = st.lists(st.integers(0, 2), min_size=1, max_size=5)
EXAMPLES = st.lists(st.builds(Example.of, TOKENS, TOKENS), min_size=1, max_size=8)


@given(EXAMPLES)
def test_packing_holds_each_distinct_prefix_exactly_once(examples):
    (batch,) = packed_batches(examples, 1000, torch.device("cpu"))
    prefixes = {tuple(example.tokens[:end]) for example in examples for end in range(1, len(example.tokens))}
    assert batch.inputs["input_ids"].numel() == len(prefixes)
    assert len(batch.labels) == len(batch.inputs["logits_to_keep"]) == sum(each.answer_length for each in examples)


@given(EXAMPLES, st.integers(1, 4), st.integers(1, 4))
def test_an_epoch_gives_every_row_to_exactly_one_process(examples, rows_per_step, processes):
    steps = shuffled_steps(examples, rows_per_step, seed=0)
    epoch = [next(steps) for _ in range(0, len(examples), rows_per_step)]
    seen = [each for step in epoch for process in range(processes) for each in share_of(step, process, processes)]
    assert sorted(map(id, seen)) == sorted(map(id, examples))
