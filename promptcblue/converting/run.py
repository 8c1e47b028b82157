"""A conversion from start to end. Everything that can be checked without the weights is checked first."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from transformers import GenerationConfig

from promptcblue.converting.architectures import Architecture
from promptcblue.converting.identity import identify
from promptcblue.converting.source import Source
from promptcblue.converting.tokenizer import convert_tokenizer
from promptcblue.converting.weights import write_weights
from promptcblue.errors import InputError
from promptcblue.files.writing import draft_folder
from promptcblue.terminal import say

_CLASSES = {"llama": "LlamaForCausalLM", "glm": "GlmForCausalLM", "baichuan_alibi": "BaichuanAlibiForCausalLM"}


def convert(source: str | Path, out: str | Path, *, family: str | None = None, chat: bool | None = None) -> Path:
    """Write a checkpoint, given as a folder or a hub name, to the new folder `out`.

    Raises:
        InputError: `out` exists, or the checkpoint is damaged, quantised, of another kind or of doubtful family.
    """
    _check_free(out := Path(out))
    original = identify(Source.open(str(source)), family, chat)
    architecture = Architecture.of(original)
    config = architecture.config
    tokenizer, end_tokens = convert_tokenizer(original, config)
    kind = "a chat model" if original.chat else "a base model, which gets no chat template"
    say(f"Reading {source} as {original.family}, {kind}. Writing model type {config.model_type}.")
    shards = original.source.shards()
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": end_tokens, "pad_token_id": tokenizer.pad_token_id}
    with draft_folder(out) as draft:
        _check_room(shards, out)
        dtype = write_weights(shards, architecture, draft)
        config.update({**ids, "dtype": dtype, "architectures": [_CLASSES[config.model_type]]})
        config.save_pretrained(draft)
        GenerationConfig(**ids).save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        _check_free(out)  # It may have appeared meanwhile.
    return out


def _check_free(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists, and is never overwritten. Give --out a new name, or remove it.")


def _check_room(shards: Sequence[Path], out: Path) -> None:
    needed, free = sum(shard.stat().st_size for shard in shards), shutil.disk_usage(out.parent).free
    if needed > free:
        raise InputError(
            f"{out} needs {needed / 1e9:.1f} GB and its disk has {free / 1e9:.1f} GB. Give --out a disk with more room."
        )
