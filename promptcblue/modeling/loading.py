"""Loading a model in two stages, so that bad rows are found before any weights are read."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils import cached_file

from promptcblue.errors import InputError
from promptcblue.files import short_hash


@dataclass(frozen=True)
class BaseModel:
    name: str
    """A hub name, or a folder's absolute path."""
    revision: str | None
    """The hub commit, or None for a folder."""
    config: Any
    tokenizer: Any

    @classmethod
    def open(cls, name: str, revision: str | None = None) -> "BaseModel":
        """Read everything but the weights. Code that comes with a model is never run."""
        folder = Path(name).expanduser()
        with _explaining_failure(name):
            if folder.is_dir():
                name, revision = str(folder.resolve()), None
            else:
                revision = Path(cached_file(name, "config.json", revision=revision)).parent.name
            config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise InputError(f"{name} is an encoder-decoder model. Name a decoder-only one, such as a Qwen model.")
        return cls(name, revision, config, tokenizer)

    def load_weights(self, dtype: torch.dtype, device_map: torch.device | str) -> Any:
        with _explaining_failure(self.name):
            return AutoModelForCausalLM.from_pretrained(
                self.name, revision=self.revision, dtype=dtype, device_map=device_map, trust_remote_code=False
            )

    def context(self, max_length: int | None) -> int:
        """The most tokens that a row may have. Models with ALiBi or recurrence state no limit."""
        stated = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return min(stated or sys.maxsize, max_length or sys.maxsize)

    def end_tokens(self) -> set[int]:
        """Every token that the model's files name as ending a text. They often disagree."""
        named = [self.tokenizer.eos_token_id, getattr(self.config.get_text_config(), "eos_token_id", None)]
        with contextlib.suppress(OSError):
            named.append(GenerationConfig.from_pretrained(self.name, revision=self.revision).eos_token_id)
        return {token for ids in named if ids is not None for token in (ids if isinstance(ids, list) else [ids])}

    def identity(self) -> str:
        """Changes when the weights do. Hashing a folder's gigabytes would take longer than many jobs."""
        if self.revision:
            return self.revision[:12]
        stats = {file.name: file.stat() for file in Path(self.name).iterdir() if file.suffix in _MODEL_FILES}
        return short_hash({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})


_MODEL_FILES = {".safetensors", ".bin", ".json", ".model", ".jinja"}


@contextlib.contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {name}: {cause}\nGive --model a hub name, or a folder in transformers' format."
        ) from error
