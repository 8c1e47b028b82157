"""Typed mentions: a line for each type."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, ItemList
from promptcblue.postprocess.text import BULLET, means_no_value, plain_lines, split_at, split_values, without_bullet
from promptcblue.postprocess.vocabulary import Vocabulary


@dataclass(frozen=True)
class Entities(ItemList):
    vocabulary: Vocabulary
    lead_in: str
    nothing: str

    has_line_per_label = True
    label_field = "type"
    item_fields = ("entity", "type")

    @property
    def columns(self) -> Sequence[str]:
        return (*self.item_fields, *self.labels)

    def render(self, answer: list[Item], question: Question) -> str:
        mentions: dict[str, list[str]] = {kind: [] for kind in question.choices}
        for item in answer:
            mentions.setdefault(item["type"], []).append(item["entity"])
        lines = [f"{kind}实体：{'，'.join(dict.fromkeys(names))}" for kind, names in mentions.items()]
        return "\n".join([self.lead_in, *lines]) if lines else self.nothing

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        vocabulary = self.vocabulary.including(question.choices)
        lists = list(_typed_lists(text, vocabulary.pattern))
        if not lists:
            return [] if text == self.lead_in else None
        # As officially, a type that the row does not ask for is left out.
        asked = {vocabulary.label_of(kind): kind for kind in question.choices or vocabulary.labels}
        return [
            {"entity": mention, "type": asked[kind]}
            for word, mentions in lists
            if (kind := vocabulary.label_of(word)) in asked and not _is_empty(mentions, question.prompt)
            for mention in split_values(mentions, question.prompt)
        ]


def _is_empty(mentions: str, prompt: str) -> bool:
    # 无明显诱因 may be a real mention, but a lone 无 occurs in most clinical texts without being one.
    first = mentions.strip().rstrip("。").partition("，")[0]
    return means_no_value(first) and (len(first) <= 2 or first not in prompt)


def _typed_lists(text: str, kind: str) -> Iterator[tuple[str, str]]:
    """Each type word with the text that lists its mentions."""
    heading = re.compile(rf"(?:^|(?<=[：:；;。，, ]))[“\"【]?({kind})(?:类?实体)?[”\"】]? ?[：:]")
    type_last = re.compile(rf"(.+)(?:[（(]({kind})(?:实体)?[)）]|[：:] ?({kind})(?:实体)?)")
    open_heading = None
    for line in plain_lines(text):
        body = without_bullet(line)
        if headed := list(split_at(heading, body)):
            yield from ((match[1], mentions) for match, mentions in headed)
            last, mentions = headed[-1]
            open_heading = None if mentions.strip() else last[1]
        elif (typed := type_last.fullmatch(body.rstrip("。"))) and "类型" not in typed[1]:
            yield typed[2] or typed[3], typed[1]
        elif open_heading and BULLET.match(line) and not body.endswith(("：", ":")):
            yield open_heading, body
        else:
            open_heading = None
