"""Tiny random models of real architectures, with a byte tokenizer."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, BertTokenizer, PreTrainedTokenizerFast

SPECIALS = ["<|end|>", "<|turn|>", "<|done|>"]
END, TURN, DONE = range(3)
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|done|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
_SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_MODERN = {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 1024}
_FAMILIES = {
    "bloom": {},
    "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "scale_attn_by_inverse_layer_idx": True},
    "gemma3_text": _MODERN | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    "mistral": _MODERN | {"sliding_window": 5},
    "qwen2": _MODERN | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "t5": {"d_kv": 16, "d_ff": 128, "num_decoder_layers": 2, "dropout_rate": 0, "decoder_start_token_id": TURN},
    "lfm2": _MODERN | {"layer_types": ["conv", "full_attention"]},  # A hybrid.
}


def make_model(family="llama"):
    torch.manual_seed(0)
    tokens = {"vocab_size": 259, "bos_token_id": None, "eos_token_id": END, "pad_token_id": TURN}
    config = AutoConfig.for_model(family, initializer_range=0.15, **_SIZES, **tokens, **_FAMILIES.get(family, _MODERN))
    return (AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM).from_config(config)


def save_wordpiece_model(folder, characters):
    """GPT-2 on a BERT vocabulary, which lower-cases, drops line breaks and decodes with spaces."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(characters + "问答：，,ab1¶·") - set(" \n"))]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    make_model("gpt2").save_pretrained(folder)
    return folder


def save_model(folder, family="llama", template=TEMPLATE, **config):
    """Like a base model with a chat template, it names only `<|end|>` as its end, while turns end in `<|done|>`."""
    vocabulary = {token: index for index, token in enumerate(SPECIALS + sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(SPECIALS)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=SPECIALS[END])
    tokenizer.chat_template = None if family == "t5" else template
    tokenizer.save_pretrained(folder)
    model = make_model(family)
    model.config.update(config)
    model.save_pretrained(folder)
    return folder
