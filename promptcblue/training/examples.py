"""Rows as tokens, checked against the context before training starts."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from promptcblue.errors import InputError, listing
from promptcblue.modeling.chat import ChatEncoder
from promptcblue.modeling.trimming import trim_prompt
from promptcblue.rows import Row

_CHUNK_ROWS = 1024  # The tokenizer's lists of Python integers are ten times the size of the arrays kept.


@dataclass(frozen=True, slots=True)
class Example:
    tokens: "array[int]"
    """The prompt, the answer and the end token."""
    prompt_length: int

    @classmethod
    def of(cls, prompt: Sequence[int], answer: Sequence[int]) -> "Example":
        return cls(array("i", [*prompt, *answer]), len(prompt))

    @property
    def answer_length(self) -> int:
        return len(self.tokens) - self.prompt_length


@dataclass
class EncodedRows:
    examples: list[Example] = field(default_factory=list)
    longest_answers: dict[str, int] = field(default_factory=dict)
    """In tokens, by task."""
    trimmed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def encode_rows(rows: list[Row], encoder: ChatEncoder, context: int, overlong: str) -> EncodedRows:
    """Encode rows. No answer is ever cut, and a prompt only if `overlong` is "trim".

    Raises:
        InputError: Rows do not fit the context, and `overlong` does not deal with them.
    """
    encoded = EncodedRows()
    for row, prompt, answer in _tokenized(rows, encoder):
        if (length := len(prompt) + len(answer)) > context:
            trimmed = trim_prompt(row, encoder, context - len(answer)) if overlong == "trim" else None
            (encoded.trimmed if trimmed else encoded.skipped).append(f"{row.origin}: {length:,} tokens")
            if not trimmed:
                continue
            prompt = trimmed
        encoded.examples.append(Example.of(prompt, answer))
        encoded.longest_answers[row.task.name] = max(len(answer), encoded.longest_answers.get(row.task.name, 0))
    if encoded.skipped and (overlong != "skip" or not encoded.examples):
        raise InputError(
            f"These rows are longer than the context of {context:,} tokens"
            f"{', even when trimmed' if overlong == 'trim' else ''}:{listing(encoded.skipped)}\n"
            "Use --overlong trim to shorten their prompts (oldest dialogue turns first), --overlong skip to leave "
            "them out, or a longer --max-length or model."
        )
    return encoded


def _tokenized(rows: list[Row], encoder: ChatEncoder) -> Iterator[tuple[Row, list[int], list[int]]]:
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS]
        prompts, answers = (
            encoder.prompts([row.prompt for row in chunk]),
            encoder.answers([row.target for row in chunk]),
        )
        yield from zip(chunk, prompts, answers, strict=True)
