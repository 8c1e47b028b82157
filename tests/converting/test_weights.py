import argparse
import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from promptcblue.cli import convert as command
from promptcblue.converting import convert, weights
from promptcblue.converting.architectures import Architecture
from promptcblue.converting.identity import identify
from promptcblue.converting.source import Source
from tests.converting import originals, reference

IDS = torch.randint(originals.VOCABULARY, [24], generator=torch.Generator().manual_seed(0))


def assert_logits(folder, model_type, expected):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    assert (model.config.model_type, model.config.architectures) == (model_type, [type(model).__name__])
    torch.testing.assert_close(model(IDS[None]).logits[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("alibi", [False, True])
def test_baichuan_equals_the_reference(tmp_path, version, alibi):
    old = originals.baichuan(tmp_path / "old", version, alibi)
    expected = reference.baichuan(old.weights, old.config, IDS, alibi=alibi, norm_head=version == 2)
    assert_logits(convert(old.folder, tmp_path / "new"), "baichuan_alibi" if alibi else "llama", expected)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"rope_ratio": 16}])
def test_chatglm_equals_the_reference(tmp_path, version, settings):
    old = originals.chatglm(tmp_path / "old", version)
    old.configure(**settings)
    expected = reference.chatglm(old.weights, old.config, IDS, version=version)
    assert_logits(convert(old.folder, tmp_path / "new"), "glm", expected)


@pytest.mark.parametrize(("suffix", "shards"), [("bin", 1), ("safetensors", 1), ("safetensors", 3)])
def test_every_layout_becomes_small_shards(tmp_path, monkeypatch, suffix, shards):
    monkeypatch.setattr(weights, "SHARD_BYTES", 90_000)
    old = originals.chatglm(tmp_path / "old", suffix=suffix, shards=shards)
    new = convert(old.folder, tmp_path / "new")
    assert max(path.stat().st_size for path in new.glob("*.safetensors")) < 93_000
    assert_logits(new, "glm", reference.chatglm(old.weights, old.config, IDS, version=3))


def test_half_precision_is_kept(tmp_path):
    old = originals.baichuan(tmp_path / "old", alibi=True)
    old.weights = {name: tensor.bfloat16() for name, tensor in old.weights.items()}
    old.write_weights()
    model = AutoModelForCausalLM.from_pretrained(convert(old.folder, tmp_path / "new"))
    assert model(IDS[None]).logits.dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("vocabulary", "width", "heads", "family", "model_type"),
    [
        (64_000, 4096, 32, "baichuan", "llama"),
        (64_000, 5120, 40, "baichuan", "baichuan_alibi"),
        (125_696, 4096, 32, "baichuan2", "llama"),
        (125_696, 5120, 40, "baichuan2", "baichuan_alibi"),
    ],
)
def test_published_sizes_are_known_without_their_code(tmp_path, vocabulary, width, heads, family, model_type):
    old = originals.baichuan(tmp_path / "old")
    (old.folder / "modeling_baichuan.py").unlink()
    old.configure(vocab_size=vocabulary, hidden_size=width, num_attention_heads=heads)
    original = identify(Source.open(str(old.folder)), None, None)
    assert (original.family, Architecture.of(original).config.model_type) == (family, model_type)


def test_the_command_obeys_its_flags_and_writes_no_code(tmp_path):
    old, new = originals.baichuan(tmp_path / "old", version=1), tmp_path / "模型" / "new"
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args([str(old.folder), "--out", str(new), "--family", "baichuan2", "--no-chat"]))
    assert_logits(new, "llama", reference.baichuan(old.weights, old.config, IDS, alibi=False, norm_head=True))
    assert {path.suffix for path in new.iterdir()} == {".json", ".safetensors"}
    assert "auto_map" not in json.loads((new / "config.json").read_text())
    assert list(new.parent.iterdir()) == [new]
