"""Turning prompts and answers into tokens, one way for training and for generation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from promptcblue.errors import InputError
from promptcblue.modeling.loading import BaseModel

_PROMPT, _ANSWER = "@@prompt@@", "@@answer@@"


@dataclass(frozen=True)
class ChatFormat:
    """A chat template, rendered once. A run stores it, because templates change and some print today's date."""

    before_prompt: str
    after_prompt: str
    strips_prompt: bool
    end_token: int
    """Training teaches this token after each answer."""
    stop_tokens: list[int]

    @classmethod
    def of(cls, base: BaseModel) -> "ChatFormat":
        tokenizer, stops = base.tokenizer, base.end_tokens()
        end = tokenizer.eos_token_id if tokenizer.eos_token_id is not None else min(stops, default=None)
        if tokenizer.chat_template:
            # The spaces show whether the template strips a message.
            turns = [{"role": "user", "content": f" {_PROMPT} "}, {"role": "assistant", "content": _ANSWER}]
            asked, answered = (
                tokenizer.apply_chat_template(
                    turns[:n], tokenize=False, add_generation_prompt=n == 1, enable_thinking=False
                )
                for n in (1, 2)
            )
            strips = turns[0]["content"] not in asked
            before, _, after = asked.partition(_PROMPT if strips else turns[0]["content"])
            closing = tokenizer.encode(answered.rpartition(_ANSWER)[2].strip(), add_special_tokens=False)
            if closing and closing[0] in tokenizer.added_tokens_decoder:
                end = closing[0]
        else:
            opens_with_bos = tokenizer.encode("问")[:1] == [tokenizer.bos_token_id]
            before, after, strips = (tokenizer.bos_token if opens_with_bos else "") + "问：", "\n答：\n", False
        if end is None:
            raise InputError(f"{base.name} has no end token, so it could never stop. Set eos_token in its tokenizer.")
        return cls(before, after, strips, end, sorted({end, *stops}))


class ChatEncoder:
    def __init__(self, base: BaseModel, chat: ChatFormat) -> None:
        self.chat = chat
        self._tokenizer = base.tokenizer
        specials = [token.content for token in base.tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        before, after = self.chat.before_prompt, self.chat.after_prompt
        texts = [text.strip() for text in texts] if self.chat.strips_prompt else texts
        encoded = self._encode([before + text + after for text in texts])
        for index, text in enumerate(texts):
            if self._special.search(text):  # A row's own text must not be able to end its turn.
                opening, closing = self._encode([before, after])
                encoded[index] = opening + self._encode([text], specials_as_text=True)[0] + closing
        return encoded

    def answers(self, texts: Sequence[str]) -> list[list[int]]:
        """Encoded apart from the prompt, as generation must produce them: no token spans the two."""
        return [[*tokens, self.chat.end_token] for tokens in self._encode(texts, specials_as_text=True)]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _encode(self, texts: Sequence[str], specials_as_text: bool = False) -> list[list[int]]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return self._tokenizer(list(texts), split_special_tokens=specials_as_text, **options)["input_ids"]
