"""One label from a list."""

import re
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.grammar import Limits, one_of
from promptcblue.postprocess.mentions import asserted
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape
from promptcblue.postprocess.vocabulary import Vocabulary


@dataclass(frozen=True)
class Label(Shape):
    vocabulary: Vocabulary
    default: str = ""

    layout = "a string"

    def render(self, answer: str, question: Question) -> str:
        return self.vocabulary.word_for(answer, question)

    def grammar(self, question: Question, limits: Limits) -> str:
        return one_of([*self.vocabulary.offered_in(question), limits.not_in_list or ""])

    def _read(self, text: str, question: Question) -> str | None:
        vocabulary = self.vocabulary.including(question.choices)
        words = [text] if vocabulary.label_of(text) else asserted(re.compile(vocabulary.pattern), text)
        if len({vocabulary.label_of(word) for word in words}) != 1:
            return None
        return vocabulary.spell(words[0], question)

    def blank(self) -> str:
        return ""

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, str)

    def scored(self, answer: str) -> str:
        return answer or self.default
