"""Typed mentions: a line for each type."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptcblue.postprocess.grammar import Limits, line_for_each, listed, literal, with_mentions
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, ItemList
from promptcblue.postprocess.text import BULLET, is_filler, plain_lines, split_at, split_values, without_bullet
from promptcblue.postprocess.vocabulary import Vocabulary

_MENTION_FIELD = re.compile("^(?:实体(?:名称)?|entity)[：:] ?")
_PROSE = re.compile("[。！!？?：:]")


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

    def grammar(self, question: Question, limits: Limits) -> str:
        headings = [f"{kind}实体：" for kind in question.choices or self.labels]
        lines = line_for_each(headings, listed("MENTION", "，") + "?", limits.order and bool(question.choices))
        answer = f'{literal(self.nothing)} | {literal(self.lead_in)} "\\n" {lines}'
        return with_mentions(answer, question.source, limits, without="，")

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        vocabulary = self.vocabulary.including(question.choices)
        lists = list(_typed_lists(text, vocabulary.pattern, question.prompt))
        if not lists:
            return [] if text == self.lead_in else None
        # As officially, a type that the row does not ask for is left out.
        asked = {vocabulary.label_of(kind): kind for kind in question.choices or vocabulary.labels}
        return [
            {"entity": mention, "type": asked[kind]}
            for word, mentions in lists
            if (kind := vocabulary.label_of(word)) in asked and not is_filler(mentions, question.prompt)
            for mention in split_values(mentions, question.prompt)
        ]


def _typed_lists(text: str, kind: str, prompt: str) -> Iterator[tuple[str, str]]:
    """Each type word with the text that lists its mentions."""
    named = rf"[“\"【]?({kind})(?:类?实体)?[”\"】]?"
    heading = re.compile(rf"(?:^|(?<=[：:；;。.，, ])){named} ?[：:]")
    title = re.compile(rf"(?:(?:(?:实体)?类[型别]|type)[：:] ?)?{named}")
    type_last = re.compile(rf"(.+)(?:[（(]({kind})(?:实体)?[)）]|[：:] ?({kind})(?:实体)?)")
    open_heading = untyped = ""
    for line in plain_lines(text):
        body = without_bullet(line)
        if headed := list(split_at(heading, body)):
            yield from ((match[1], mentions) for match, mentions in headed)
            last, mentions = headed[-1]
            open_heading, untyped = "" if mentions.strip() else last[1], ""
        elif titled := title.fullmatch(body):
            # A type that follows a mention which has none yet belongs to it, and not to the next.
            if untyped:
                yield titled[1], untyped
            open_heading, untyped = "" if untyped else titled[1], ""
        elif (typed := type_last.fullmatch(body.rstrip("。."))) and "类型" not in typed[1]:
            yield typed[2] or typed[3], typed[1]
        elif (mentions := _mentions_on(line, prompt)) and open_heading:
            yield open_heading, mentions
        else:
            open_heading, untyped = "", mentions


def _mentions_on(line: str, prompt: str) -> str:
    """The mentions on a line that names no type, or nothing if it is chatter or some other heading."""
    body = _MENTION_FIELD.sub("", without_bullet(line))
    if line.startswith("#") or body.endswith(("：", ":")):
        return ""
    if BULLET.match(line):
        return body
    is_list = any(value in prompt for value in split_values(body, prompt)) if prompt else not _PROSE.search(body)
    return body if is_list else ""
