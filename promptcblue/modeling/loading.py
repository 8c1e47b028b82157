"""Loading a model in two stages, so that bad rows are found before any weights are read."""

import contextlib
import hashlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
)
from transformers.utils import cached_file

import promptcblue.modeling.baichuan_alibi  # noqa: F401  (registers the converted Baichuan-13B)
from promptcblue.errors import InputError
from promptcblue.modeling.quantization import import_bitsandbytes_offline, keep_trainable, loading_options

_MODELSCOPE = "modelscope:"


@dataclass(frozen=True)
class BaseModel:
    name: str
    """A hub name, a `modelscope:` name, or a folder's absolute path."""
    revision: str | None
    """The hub commit, or None for a folder."""
    config: Any
    tokenizer: Any
    _source: dict[str, Any]

    @classmethod
    def open(cls, name: str, revision: str | None = None, trust_remote_code: bool = False) -> "BaseModel":
        """Read everything but the weights."""
        with _explaining_failure(name):
            if name.startswith(_MODELSCOPE):
                from modelscope import snapshot_download

                place, revision = snapshot_download(name.removeprefix(_MODELSCOPE)), None
            elif (folder := Path(name).expanduser()).is_dir():
                place = name = str(folder.resolve())
                revision = None
            else:
                place, revision = name, Path(cached_file(name, "config.json", revision=revision)).parent.name
            source = {
                "pretrained_model_name_or_path": place,
                "revision": revision,
                "trust_remote_code": trust_remote_code,
            }
            config, tokenizer = AutoConfig.from_pretrained(**source), AutoTokenizer.from_pretrained(**source)
        if not tokenizer.decode(tokenizer.encode("a 1 问"), skip_special_tokens=True).strip():
            raise InputError(f"{name} has no vocabulary. Copy its tokenizer files too, such as tokenizer.json.")
        return cls(name, revision, config, tokenizer, source)

    @property
    def _loader(self) -> Any:
        return AutoModelForSeq2SeqLM if self.config.is_encoder_decoder else AutoModelForCausalLM

    def load_weights(
        self, dtype: torch.dtype | str, device_map: torch.device | str | None, quantize: str = "none"
    ) -> Any:
        import_bitsandbytes_offline(is_needed=quantize != "none")
        options = loading_options(quantize, dtype)
        with _explaining_failure(self.name):
            model = self._loader.from_pretrained(**self._source, dtype=dtype, device_map=device_map, **options)
        keep_trainable(model)
        return model

    def without_weights(self, dtype: torch.dtype) -> Any:
        import_bitsandbytes_offline(is_needed=False)
        with torch.device("meta"):
            return self._loader.from_config(
                self.config, dtype=dtype, trust_remote_code=self._source["trust_remote_code"]
            )

    def context(self, max_length: int | None) -> int:
        """The most tokens that a row may have. Models with relative positions or recurrence state no limit."""
        stated = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return min(stated or sys.maxsize, max_length or sys.maxsize)

    def end_tokens(self) -> set[int]:
        """Every token that the model's files name as ending a text. They often disagree."""
        named = [self.tokenizer.eos_token_id, getattr(self.config.get_text_config(), "eos_token_id", None)]
        with contextlib.suppress(OSError):
            place = self._source["pretrained_model_name_or_path"]
            named.append(GenerationConfig.from_pretrained(place, revision=self.revision).eos_token_id)
        return {token for ids in named if ids is not None for token in (ids if isinstance(ids, list) else [ids])}

    def files(self) -> list[Path]:
        """Its weights, configuration and tokenizer, if it is a folder."""
        patterns = ("*.safetensors*", "*.bin*", "*config.json", "tokenizer*", "vocab*", "merges.txt", "*.jinja")
        return [] if self.revision else [file for pattern in patterns for file in Path(self.name).glob(pattern)]

    def identity(self) -> str:
        """Changes when the weights do. A folder's files are sampled, as hashing 26 GB takes longer than many jobs."""
        if self.revision:
            return self.revision[:12]
        digest = hashlib.sha256()
        for path in sorted(Path(self._source["pretrained_model_name_or_path"]).iterdir()):
            if path.suffix in (".safetensors", ".bin"):
                with path.open("rb") as file:
                    for part in range(64):
                        file.seek(path.stat().st_size * part // 64)
                        digest.update(file.read(2**14))
        return digest.hexdigest()[:12]


@contextlib.contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = "Give --model a hub name, or a complete folder in transformers' format."
        if "trust_remote_code" in str(error):
            fix = (
                "It comes with code of its own, which runs only with --trust-remote-code. "
                "For Baichuan and ChatGLM, use `promptcblue convert` instead."
            )
        raise InputError(f"Cannot load the model {name}: {cause}\n{fix}") from error
