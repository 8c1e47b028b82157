"""A report with fixed sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape
from promptcblue.postprocess.text import split_at, without_bullet, without_markup
from promptcblue.postprocess.vocabulary import any_of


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

    def _read(self, text: str, question: Question) -> dict[str, str] | None:
        lines = [line.strip() for line in without_markup(text).splitlines()]
        name = any_of(self.sections)
        heading = re.compile(rf"(?:[一二三四五六]、)?【?({name})(?:】[：:]?| ?[：:]|$)")
        text = "\n".join(bare if heading.match(bare := without_bullet(line)) else line for line in lines)
        marker = f"^{heading.pattern}"
        # A section may also start in mid-line, unless it has a line of its own: its name can occur inside another.
        if inline := set(self.sections) - set(re.findall(marker, text, re.MULTILINE)):
            marker += rf"|(?<=[。；;：: ])({any_of(inline)})[：:]"
        report: dict[str, str] = {}
        for match, body in split_at(re.compile(marker, re.MULTILINE), text):
            report.setdefault(match[1] or match[2], _without_closing_remarks(body.strip()))
        return report or None

    def blank(self) -> dict[str, str]:
        return {}

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, dict) and all(isinstance(body, str) for body in answer.values())

    def scored(self, answer: dict[str, str]) -> dict[str, str]:
        return answer


def _without_closing_remarks(body: str) -> str:
    """A section runs on over lines and list items, and ends at the first plain paragraph after it."""
    first, *later = body.split("\n\n")
    kept = [first]
    for paragraph in later:
        if without_bullet(paragraph) == paragraph:
            break
        kept.append(paragraph)
    return "\n".join(kept)
