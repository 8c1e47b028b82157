"""Relation triples, grouped under a heading for each relation."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, ItemList
from promptcblue.postprocess.text import clean_value, means_no_value, plain_lines, split_at, without_bullet
from promptcblue.postprocess.vocabulary import Vocabulary


@dataclass(frozen=True)
class _Relations(ItemList):
    """Reads both official wordings of triples, and `(subject, relation, object)` tuples."""

    vocabulary: Vocabulary
    nothing: str

    label_field = "predicate"
    item_fields = ("predicate", "subject", "object")

    _heading: ClassVar[str]
    """A pattern for the official heading, with the relation, listed or not, in the group `official`."""

    @abstractmethod
    def _render_group(self, relation: str, triples: list[Item]) -> str: ...

    def render(self, answer: list[Item], question: Question) -> str:
        groups: dict[str, list[Item]] = {relation: [] for relation in question.choices}
        for triple in answer:
            groups.setdefault(triple["predicate"], []).append(triple)
        return "\n".join(filter(None, (self._render_group(*group) for group in groups.items()))) or self.nothing

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        vocabulary = self.vocabulary.including(question.choices)
        relation = vocabulary.pattern
        marker = re.compile(
            rf"{self._heading}"
            rf"|^(?P<short>{relation})(?:关系)?(?:三元组)?(?:如下)?(?:[：:]|$)"
            rf"|(?P<part>头实体|尾实体|尾三元组) ?(?:为[：:]?|[是：:])"
            rf"|[；;，,] ?关系[：:] ?(?P<inner>{relation})"
        )
        as_tuple = re.compile(
            rf"[(（]([^()（）,，]{{1,200}})[,，] ?[“\"']?({relation})[”\"']?[,，]([^()（）]{{1,200}})[)）]"
        )
        reader = _TripleReader()
        for line in map(without_bullet, plain_lines(text)):
            fields = list(split_at(marker, line))
            for match, value in fields:
                if name := match["official"] or match["short"]:
                    reader.open_group(vocabulary.spell(name, question), is_official=bool(match["official"]))
                elif match["inner"]:
                    reader.name_inner(match["inner"])
                else:
                    reader.add(match["part"], clean_value(value, question.prompt))
            if not any(match["part"] for match, _ in fields):
                for subject, name, tail in as_tuple.findall(line):
                    subject, tail = clean_value(subject, question.prompt), clean_value(tail, question.prompt)
                    reader.triples.append(_triple(vocabulary.spell(name, question), subject, tail))
        return reader.triples if reader.triples or reader.saw_official_heading else None


class Triples(_Relations):
    has_line_per_label = True
    _heading = r"具有[“\"]?(?P<official>[^：:。，“”\"]{1,30}?)[”\"]?关系的(?:头尾)?实体对(?:如下)?[：:]?"

    def _render_group(self, relation: str, triples: list[Item]) -> str:
        pairs = "".join(f"头实体为{triple['subject']}，尾实体为{triple['object']}。" for triple in triples)
        return f"具有{relation}关系的头尾实体对如下：{pairs}"


class CausalTriples(_Relations):
    """Triples whose object may itself be a triple: a condition, and the causal relation that it governs."""

    nests = True
    lists_labels = False
    _heading = r"(?:^|的)(?P<official>[^的：:。，]{1,12}关系)三元组如下[：:]?"

    def _render_group(self, relation: str, triples: list[Item]) -> str:
        lines = [self._render_triple(triple) for triple in triples]
        return "\n".join([f"根据给定的文本抽取的{relation}三元组如下：", *lines]) if lines else ""

    def _render_triple(self, triple: Item) -> str:
        tail = triple["object"]
        if isinstance(tail, str):
            return f"头实体：{triple['subject']}；尾实体：{tail}"
        return f"头实体：{triple['subject']}；尾三元组：{self._render_triple(tail)}；关系：{tail['predicate']}"


def _triple(relation: str, subject: str, tail: str | Item) -> Item:
    # The official scorer compares a nested triple as text, so its keys must keep this order.
    return {"predicate": relation, "subject": subject, "object": tail}


class _TripleReader:
    """Assembles triples from their parts, in the order in which the text gives them."""

    def __init__(self) -> None:
        self.triples: list[Item] = []
        self.saw_official_heading = False
        self._relation = self._subject = self._condition = ""

    def open_group(self, relation: str, is_official: bool) -> None:
        self._relation, self._subject, self._condition = relation, "", ""
        self.saw_official_heading |= is_official

    def add(self, part: str, value: str) -> None:
        if part == "头实体":
            self._subject = value
        elif part == "尾三元组":
            self._condition, self._subject = self._subject, ""
        else:
            if self._relation and self._subject and value and not (len(value) <= 2 and means_no_value(value)):
                self.triples.append(self._finish(value))
            self._subject = self._condition = ""

    def name_inner(self, relation: str) -> None:
        if self.triples and isinstance(inner := self.triples[-1]["object"], dict):
            inner["predicate"] = relation

    def _finish(self, tail: str) -> Item:
        if self._condition:
            return _triple(self._relation, self._condition, _triple("因果关系", self._subject, tail))
        return _triple(self._relation, self._subject, tail)
