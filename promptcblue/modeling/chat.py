"""Turning prompts and answers into tokens, one way for training and for generation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptcblue.errors import InputError
from promptcblue.modeling.loading import BaseModel
from promptcblue.modeling.steering import placeholders

_PROMPT, _ANSWER = "@@prompt@@", "@@answer@@"
_STAND_INS = {"\n": "¶§※|#", " ": "·_^@"}
"""Rare marks for the white space that a vocabulary drops. Not unused tokens: a frozen head cannot learn those."""


@dataclass(frozen=True)
class ChatFormat:
    """A chat template, rendered once. A run stores it, because templates change and some print today's date."""

    before_prompt: str
    after_prompt: str
    strips_prompt: bool
    end_token: int
    """Training teaches this token after each answer."""
    stop_tokens: list[int]
    stand_ins: dict[str, str]
    """The mark that is written for a line break or a space, if the tokenizer loses it."""
    adds_spaces: bool
    """Whether decoding puts spaces between characters, as BERT's vocabularies do."""

    @classmethod
    def of(cls, base: BaseModel) -> "ChatFormat":
        tokenizer, stops = base.tokenizer, base.end_tokens()
        ends = (tokenizer.eos_token_id, tokenizer.sep_token_id, *sorted(stops))
        if (end := next((token for token in ends if token is not None), None)) is None:
            raise InputError(f"{base.name} has no end token, so it could never stop. Set eos_token in its tokenizer.")
        if tokenizer.chat_template:
            before, after, strips, closing = _from_template(tokenizer)
            # A base model may ship a template whose closing token it never learnt, and its frozen head cannot now.
            end = closing if closing in stops else end
            stops |= {closing} - {None}
        else:
            before, after, strips = *_plain(tokenizer, base.config.is_encoder_decoder), False
        adds_spaces = " " in _written_back(tokenizer, "问答").strip() or " " in _written_back(tokenizer, "a,b").strip()
        lost = [" "] * adds_spaces + ["\n"] * ("\n" not in _written_back(tokenizer, "a\nb"))
        marks = {
            space: [mark for mark in _STAND_INS[space] if mark in _written_back(tokenizer, mark)] for space in lost
        }
        stand_ins = {space: known[0] for space, known in marks.items() if known}
        return cls(before, after, strips, end, sorted({end, *stops}), stand_ins, adds_spaces)


def _from_template(tokenizer: Any) -> tuple[str, str, bool, Any]:
    """The text around a prompt, whether the template strips it, and the token that closes an answer, if any."""
    turns = [{"role": "user", "content": f" {_PROMPT} "}, {"role": "assistant", "content": _ANSWER}]
    asked, answered = (
        tokenizer.apply_chat_template(turns[:n], tokenize=False, add_generation_prompt=n == 1, enable_thinking=False)
        for n in (1, 2)
    )
    strips = turns[0]["content"] not in asked
    before, _, after = asked.partition(_PROMPT if strips else turns[0]["content"])
    if after.rstrip().endswith("<think>"):  # Some templates open a thinking block whatever they are told.
        after += "\n</think>\n\n"
    closing = tokenizer.encode(answered.rpartition(_ANSWER)[2].strip(), add_special_tokens=False)
    return before, after, strips, closing[0] if closing and closing[0] in tokenizer.added_tokens_decoder else None


def _plain(tokenizer: Any, is_paired: bool) -> tuple[str, str]:
    """A format for a model without a template, with the special tokens that its tokenizer puts around any text."""
    tokens, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
    start = tokens.index(bare[0])
    opening, closing = (
        "".join(tokenizer.convert_ids_to_tokens(ids)) for ids in (tokens[:start], tokens[start + len(bare) :])
    )
    return (opening, closing) if is_paired else (f"{opening}问：", "\n答：\n")


def _written_back(tokenizer: Any, text: str) -> str:
    return tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True, clean_up_tokenization_spaces=False)


class ChatEncoder:
    def __init__(self, base: BaseModel, chat: ChatFormat, virtual_tokens: int = 0) -> None:
        self.chat = chat
        self._tokenizer = base.tokenizer
        self._opening = placeholders(virtual_tokens)
        self._to_marks = str.maketrans(chat.stand_ins)
        self._from_marks = {ord(" "): ""} if chat.adds_spaces else {}
        self._from_marks |= {ord(mark): space for space, mark in chat.stand_ins.items()}
        specials = [token.content for token in base.tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        before, after = self.chat.before_prompt, self.chat.after_prompt
        texts = [text.strip() for text in texts] if self.chat.strips_prompt else texts
        encoded = self.encode([before + text + after for text in texts])
        for index, text in enumerate(texts):
            if self._special.search(text):  # A row's own text must not be able to end its turn.
                opening, closing = self.encode([before, after])
                encoded[index] = opening + self.encode([text], specials_as_text=True)[0] + closing
        return [self._opening + tokens for tokens in encoded]

    def answers(self, texts: Sequence[str]) -> list[list[int]]:
        """Encoded apart from the prompt, as generation must produce them: no token spans the two."""
        return [[*tokens, self.chat.end_token] for tokens in self.encode(texts, specials_as_text=True)]

    def decode(self, tokens: Sequence[int], keep_specials: bool = False) -> str:
        real = [token for token in tokens if token >= 0]
        text = self._tokenizer.decode(real, skip_special_tokens=not keep_specials, clean_up_tokenization_spaces=False)
        return text.translate(self._from_marks)

    def encode(self, texts: Sequence[str], specials_as_text: bool = False) -> list[list[int]]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        marked = [text.translate(self._to_marks) for text in texts] if self._to_marks else list(texts)
        return self._tokenizer(marked, split_special_tokens=specials_as_text, **options)["input_ids"]
