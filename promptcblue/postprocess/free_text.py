"""Free text, taken as written."""

from typing import Any

from promptcblue.postprocess.grammar import Limits
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape


class FreeText(Shape):
    layout = "a string"

    def render(self, answer: str, question: Question) -> str:
        return answer

    def grammar(self, question: Question, limits: Limits) -> str:
        return r"/[^\s<](?s:.*)/ & ~/(?s:.*)<\/think>(?s:.*)/"  # Neither blank nor thinking.

    def _read(self, text: str, question: Question) -> str:
        return text

    def blank(self) -> str:
        return ""

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, str)

    def scored(self, answer: str) -> dict[str, str]:
        return {"": answer}  # A report of one unnamed section.
