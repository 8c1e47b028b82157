"""A report with fixed sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.grammar import Limits, line_for_each, literal, phrase
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape
from promptcblue.postprocess.text import split_at, without_bullet, without_markup
from promptcblue.postprocess.vocabulary import any_of

_MID_LINE = "(?:[，,] ?|(?<=[。.；;：: ]))"
_QUALIFIER = "(?:初步|临床|最终|治疗|处理|诊疗|医生)"
_SECTION_HEADINGS = (
    "^(?:[一二三四五六]、)?【?({})(?:】[：:]?| ?[：:]|$)",
    "^" + _QUALIFIER + "?({})(?:如下)?(?:[：:]|$)",
    _MID_LINE + "({})[：:]",
    _MID_LINE + _QUALIFIER + "({})[：:]",
)
"""Plainest first. A section takes the first form that the text has for it: its name can occur inside another."""
_CLOSING_REMARK = re.compile("希望|祝|以上|请注意|注[：:]")


@dataclass(frozen=True)
class Report(Shape):
    lead_in: str
    sections: list[str]

    layout = "an object of section names and texts"

    @property
    def columns(self) -> Sequence[str]:
        return self.sections

    def render(self, answer: dict[str, str], question: Question) -> str:
        return "\n".join([self.lead_in, *(f"{name}：{answer[name]}" for name in self.sections if name in answer)])

    def grammar(self, question: Question, limits: Limits) -> str:
        lines = line_for_each([f"{name}：" for name in self.sections], phrase() + "?", limits.order)
        return f'{literal(self.lead_in)} "\\n" {lines}'

    def _read(self, text: str, question: Question) -> dict[str, str] | None:
        lines = [line.strip() for line in without_markup(text).splitlines()]
        names = any_of(self.sections)
        heading = re.compile("|".join(form.format(names) for form in _SECTION_HEADINGS))
        text = "\n".join(bare if heading.match(bare := without_bullet(line)) else line for line in lines)
        markers: list[str] = []
        missing = set(self.sections)
        for form in _SECTION_HEADINGS:
            if missing:
                markers.append(form.format(any_of(missing) if markers else names))
                missing -= set(re.findall(markers[-1], text, re.MULTILINE))
        report: dict[str, str] = {}
        for match, body in split_at(re.compile("|".join(markers), re.MULTILINE), text):
            name = "".join(match.groups(""))
            # The first filling counts. An echoed template has none, or only the lead-in of the report that follows.
            if not report.get(name) or report[name].endswith(("：", ":")):
                report[name] = _without_closing_remarks(body.strip())
        return report or None

    def blank(self) -> dict[str, str]:
        return {}

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, dict) and all(isinstance(body, str) for body in answer.values())

    def scored(self, answer: dict[str, str]) -> dict[str, str]:
        return answer


def _without_closing_remarks(body: str) -> str:
    """A section runs on over lines and list items, and over plain paragraphs only if it announces them."""
    first, *later = body.split("\n\n")
    kept = [first]
    for paragraph in later:
        is_announced = first.endswith(("：", ":")) and not _CLOSING_REMARK.match(paragraph)
        if without_bullet(paragraph) == paragraph and not is_announced:
            break
        kept.append(paragraph)
    return "\n".join(kept)
