"""Tiny random checkpoints in the original layouts, with sentencepiece models trained on model-written text."""

import functools
import io
import json
from dataclasses import dataclass
from pathlib import Path

import sentencepiece
import torch
from safetensors.torch import save_file

CORPUS = [
    "患者咳嗽三天，伴有发热。问：需要住院吗？答：先查血常规。",
    "患者头痛，没有发热，没有咳嗽。你好，请问头痛怎么办？",
    "The esophagus of the patient is normal, and the people are well.",
    "[Round 1] the dose is  10 mg,   then    20 mg in the morning.",
]
PIECES, VOCABULARY = 600, 640
USER, ASSISTANT = 195, 196


@functools.cache
def train_pieces(**options):
    model = io.BytesIO()
    defaults = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "character_coverage": 1.0,
        "hard_vocab_limit": False,
        "vocab_size": PIECES,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 5), model_writer=model, minloglevel=2, num_threads=1, **defaults | options
    )
    return model.getvalue()


def baichuan_pieces():
    symbols = ("\n", "，", "<h1>", *(f"<reserved_{number}>" for number in range(200)))
    return train_pieces(add_dummy_prefix=False, user_defined_symbols=symbols, vocab_size=VOCABULARY)


@dataclass
class Checkpoint:
    folder: Path
    config: dict
    weights: dict

    @property
    def pieces(self):
        return sentencepiece.SentencePieceProcessor(model_file=str(self.folder / "tokenizer.model"))

    def write_json(self, name, value):
        (self.folder / name).write_text(json.dumps(value))

    def configure(self, **changes):
        self.config |= changes
        self.write_json("config.json", self.config)

    def write_weights(self, suffix="bin", shards=2):
        stem, save = ("pytorch_model", torch.save) if suffix == "bin" else ("model", save_file)
        files = (
            [f"{stem}-{n + 1:05}-of-{shards:05}.{suffix}" for n in range(shards)]
            if shards > 1
            else [f"{stem}.{suffix}"]
        )
        places = {name: files[index % shards] for index, name in enumerate(self.weights)}
        for file in files:
            save({name: self.weights[name] for name in places if places[name] == file}, self.folder / file)
        if shards > 1:
            self.write_json(f"{stem}.{suffix}.index.json", {"weight_map": places})


def _checkpoint(folder, config, shapes, pieces, code, **layout):
    random = torch.Generator().manual_seed(0)
    weights = {name: torch.randn(shape, generator=random) * 0.2 + ("norm" in name) for name, shape in shapes.items()}
    folder.mkdir(parents=True)
    checkpoint = Checkpoint(folder, config, weights)
    checkpoint.configure(auto_map={"AutoConfig": f"{code[0].removesuffix('.py')}.Config"})
    checkpoint.write_weights(**layout)
    (folder / "tokenizer.model").write_bytes(pieces)
    (folder / code[0]).write_text(f"raise SystemExit('remote code ran')\n{code[1]}\n")
    return checkpoint


def baichuan(folder, version=2, alibi=False, chat=True, **layout):
    heads, width = (40, 80) if alibi else (4, 32)
    config = {
        "model_type": "baichuan",
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
        "rms_norm_eps": 1e-6,
        "model_max_length" if alibi else "max_position_embeddings": 256,
    }
    layer = {
        "input_layernorm.weight": [width],
        "self_attn.W_pack.weight": [3 * width, width],
        "self_attn.o_proj.weight": [width, width],
        "post_attention_layernorm.weight": [width],
        "mlp.gate_proj.weight": [48, width],
        "mlp.up_proj.weight": [48, width],
        "mlp.down_proj.weight": [width, 48],
    } | ({} if alibi else {"self_attn.rotary_emb.inv_freq": [4]})
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()} | {
        "model.embed_tokens.weight": [VOCABULARY, width],
        "model.norm.weight": [width],
        "lm_head.weight": [VOCABULARY, width],
    }
    code = ("modeling_baichuan.py", "class NormHead: ..." if version == 2 else "")
    checkpoint = _checkpoint(folder, config, shapes, baichuan_pieces(), code, **layout)
    checkpoint.write_json("tokenizer_config.json", {"add_bos_token": False})
    markers = {"user_token_id": USER, "assistant_token_id": ASSISTANT} if chat else {}
    checkpoint.write_json("generation_config.json", {"eos_token_id": 2, **markers})
    return checkpoint


def chatglm(folder, version=3, **layout):
    config = {
        "model_type": "chatglm",
        "_name_or_path": f"THUDM/chatglm{version}-6b",
        "padded_vocab_size": VOCABULARY,
        "hidden_size": 32,
        "ffn_hidden_size": 48,
        "num_layers": 2,
        "num_attention_heads": 4,
        "multi_query_attention": True,
        "multi_query_group_num": 2,
        "kv_channels": 8,
        "add_qkv_bias": True,
        "layernorm_epsilon": 1e-5,
        "seq_length": 256,
    }
    layer = {
        "input_layernorm.weight": [32],
        "self_attention.query_key_value.weight": [64, 32],
        "self_attention.query_key_value.bias": [64],
        "self_attention.dense.weight": [32, 32],
        "post_attention_layernorm.weight": [32],
        "mlp.dense_h_to_4h.weight": [96, 32],
        "mlp.dense_4h_to_h.weight": [32, 48],
    }
    shapes = {f"transformer.encoder.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()} | {
        "transformer.embedding.word_embeddings.weight": [VOCABULARY, 32],
        "transformer.rotary_pos_emb.inv_freq": [2],
        "transformer.encoder.final_layernorm.weight": [32],
        "transformer.output_layer.weight": [VOCABULARY, 32],
    }
    code = ("tokenization_chatglm.py", "roles = ['<|assistant|>']" if version == 3 else "")
    return _checkpoint(folder, config, shapes, train_pieces(), code, **layout)
