"""A number on a scale from 0."""

import re
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.grammar import Limits
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape

_NUMBER = r"(?<![\w.-])\d{1,3}(?:\.\d{1,20})?(?![\w%]|\.\d|-\w)"
_THE_SCALE = re.compile(r"(?:/|out of) ?\d{1,3}(?:\.0)?|(?<![\d.])0 ?(?:-|–|to|and) ?\d{1,3}|sentence [12]")
_ANNOUNCED_NUMBER = re.compile(rf"(?:score|rating|similarity|answer)\W{{0,4}}(?:is|of|:|=)[\s*]{{0,4}}({_NUMBER})")


@dataclass(frozen=True)
class Rating(Shape):
    highest: int

    layout = "a number"

    def render(self, answer: float | str, question: Question) -> str:
        return "" if answer == "" else str(float(answer))

    def grammar(self, question: Question, limits: Limits) -> str:
        below = "|".join(map(str, range(self.highest)))
        return rf"/({below})(\.[0-9]{{1,4}})?|{self.highest}(\.0)?/"

    def _read(self, text: str, question: Question) -> float | None:
        text = _THE_SCALE.sub(" ", text.lower())
        written = _ANNOUNCED_NUMBER.findall(text)[-1:] or re.findall(_NUMBER, text)
        numbers = set(map(float, written))
        return numbers.pop() if len(numbers) == 1 and max(numbers) <= self.highest else None

    def blank(self) -> str:
        return ""

    def accepts(self, answer: Any) -> bool:
        return answer == "" or (type(answer) in (int, float) and 0 <= answer <= self.highest)

    def scored(self, answer: float | str) -> float | None:
        return None if answer == "" else float(answer)
