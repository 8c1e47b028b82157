"""A sentencepiece BPE model as a `tokenizers` one that gives the same ids.

Text between special tokens is encoded as by a call of its own to sentencepiece, dummy prefix included, which is how
the original chat code builds its prompts.
"""

import re
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers

from promptcblue.errors import InputError
from promptcblue.files.reading import read_bytes

_SPACE = "▁"
_PROBES = (
    "患者男，56岁，反复咳嗽、咳痰3年，加重伴发热2天。\n\n问：是否需要住院？\n答：",
    " The esophagus was normal (pH 7.35; HbA1c 6.5%), 38.5℃, ＣＴ未见异常。",
    "𬌗面\t龋 🙂",
)


class Pieces:
    def __init__(self, path: Path) -> None:
        self._path, content = path, read_bytes(path)
        try:
            self.processor = SentencePieceProcessor()
            self.processor.LoadFromSerializedProto(content)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"{path} is not a sentencepiece model. Download it again (with `git lfs pull` in a clone)."
            ) from error
        self._model = sentencepiece_model_pb2.ModelProto.FromString(content)
        trainer = self._model.trainer_spec
        if trainer.model_type != trainer.BPE or min(self.processor.bos_id(), self.processor.eos_id()) < 0:
            raise InputError(f"{path} is not a BPE model with start and end tokens. Use the published tokenizer.model.")

    def __len__(self) -> int:
        return len(self._model.pieces)

    def __getitem__(self, index: int) -> str:
        return self._model.pieces[index].piece

    def tokenizer(self, specials: list[str]) -> Tokenizer:
        """Those of `specials` that are not pieces get the ids that follow the pieces, in order."""
        vocabulary = {piece.piece: index for index, piece in enumerate(self._model.pieces)}
        unknown, fallback = self[self.processor.unk_id()], self._model.trainer_spec.byte_fallback
        tokenizer = Tokenizer(
            models.BPE(vocabulary, self._merges(), unk_token=unknown, fuse_unk=True, byte_fallback=fallback)
        )
        # sentencepiece matches user-defined pieces whole and never merges them, as `tokenizers` does added tokens.
        symbols = [p.piece for p in self._model.pieces if p.type == p.USER_DEFINED and p.piece not in specials]
        controls = [p.piece for p in self._model.pieces if p.type in (p.CONTROL, p.UNKNOWN)]
        tokenizer.normalizer = self._normalizer(symbols)
        steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
        if self._model.normalizer_spec.add_dummy_prefix:
            steps.append(decoders.Strip(" ", left=1))
        tokenizer.decoder = decoders.Sequence(steps)
        tokenizer.add_tokens([AddedToken(symbol, normalized=True) for symbol in symbols])
        tokenizer.add_special_tokens([AddedToken(text, normalized=False, special=True) for text in controls + specials])
        return tokenizer

    def check(self, tokenizer: Any) -> None:
        """Refuse a converted tokenizer that disagrees with sentencepiece on ordinary text."""
        for text in _PROBES:
            if tokenizer.encode(text, add_special_tokens=False) != self.processor.encode(text):
                raise InputError(
                    f"{self._path}: its converted form would split {text!r} differently, so it uses options that "
                    "are not supported. Use the published tokenizer.model."
                )

    def _merges(self) -> list[tuple[str, str]]:
        """sentencepiece joins whichever neighbours make the piece with the best score."""
        scores = {piece.piece: piece.score for piece in self._model.pieces if piece.type == piece.NORMAL}
        return [
            (text[:cut], text[cut:])
            for text in sorted(scores, key=lambda text: (-scores[text], -len(text)))
            for cut in range(len(text) - 1, 0, -1)
            if text[:cut] in scores and text[cut:] in scores
        ]

    def _normalizer(self, symbols: list[str]) -> normalizers.Normalizer:
        spec = self._model.normalizer_spec
        steps: list[normalizers.Normalizer] = []
        if spec.precompiled_charsmap:
            steps.append(normalizers.Precompiled(spec.precompiled_charsmap))
        if spec.remove_extra_whitespaces:
            steps.append(normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""))
        steps.append(normalizers.Replace(" ", _SPACE))
        if spec.add_dummy_prefix:
            steps.append(normalizers.Prepend(_SPACE))
        if spec.add_dummy_prefix and symbols:
            # Added tokens are normalised too, and with the prefix they would match only after a space.
            steps.append(normalizers.Replace(Regex(rf"\A{_SPACE}(?=(?:{'|'.join(map(re.escape, symbols))})\z)"), ""))
        return normalizers.Sequence(steps)
