"""A number on a scale from 0."""

import re
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.grammar import Limits
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape

_NUMBER = r"(?<![\w.-])\d{1,3}(?:\.\d{1,20})?(?![\w%]|\.\d|-\w)"
_NO_RATING = re.compile(r"(?<![\d.])0 ?(?:-|–|to|and) ?\d{1,3}|sentence [12]")
_DOUBTFUL_NUMBER = re.compile(r"\d(?:(?:,| or | to |–)\d| ?(?:/|out of) ?\d)")
_ANNOUNCED_NUMBERS = [
    re.compile(rf"{cue}[\s*]{{0,4}}({_NUMBER}.{{0,6}})")
    for cue in (r"(?:score|rating|similarity|answer)\W{0,4}(?:is|:|=)", r"^(?=[\d.]{1,8}\n)", r"\bgive.{0,24}? of")
]
"""Firmest first."""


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
        text = re.sub(rf" ?(?:/|out of) ?{self.highest}(?:\.0)?(?!\d)", "", _NO_RATING.sub(" ", text.lower()))
        announced = next((found[-1] for cue in _ANNOUNCED_NUMBERS if (found := cue.findall(text))), "")
        numbers = set(map(float, re.findall(_NUMBER, announced)[:1] or re.findall(_NUMBER, text)))
        if len(numbers) != 1 or max(numbers) > self.highest or _DOUBTFUL_NUMBER.search(announced or text):
            return None
        return numbers.pop()

    def blank(self) -> str:
        return ""

    def accepts(self, answer: Any) -> bool:
        return answer == "" or (type(answer) in (int, float) and 0 <= answer <= self.highest)

    def scored(self, answer: float | str) -> float | None:
        return None if answer == "" else float(answer)
