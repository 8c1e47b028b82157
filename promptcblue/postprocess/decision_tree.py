"""A binary decision tree, as its nodes in pre-order: conditions (C) inside, decisions (D) at the leaves."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from promptcblue.postprocess.grammar import Limits, listed, literal
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, Shape
from promptcblue.postprocess.text import without_markup

_UNQUOTED = r"""(?:[^][(),，"'“\n]|\([^(),\n]{0,40}\)){1,200}+"""
_STRING = rf"""(?:"(?:[^"\\\n]|\\.){{0,500}}"|'[^'\n]{{0,500}}'|“[^“”\n]{{0,500}}”|{_UNQUOTED})"""
_IS = r"""["'”]? ?[=:：] ?["'“]?"""
_COMMA = r"\s{0,40}+[,，]\s{0,40}+"
_TOKEN = re.compile(
    rf"节点 ?(?P<number>\d{{1,4}})"
    rf"|role{_IS}(?P<role>[CD])(?![a-z])"
    rf"|logical_rel{_IS}(?P<logical_rel>and|or|null|none)"
    rf"|(?P<triples>triples){_IS}"
    rf"|[\[(]\s{{0,40}}+(?P<head>{_STRING}){_COMMA}(?P<relation>{_STRING}){_COMMA}(?P<tail>{_STRING})\s{{0,40}}[\])]",
    re.IGNORECASE,
)


class Node(NamedTuple):
    role: str
    logical_rel: str
    triples: frozenset[tuple[str, ...]]


@dataclass(frozen=True)
class DecisionTree(Shape):
    lead_in: str

    layout = 'a non-empty list of {"role", "logical_rel", "triples"} objects, each triple being three strings'

    def render(self, answer: list[Item], question: Question) -> str:
        lines = [
            f"节点{number}：role={node['role']}；logical_rel={node['logical_rel']}；"
            f"triples={json.dumps(node['triples'], ensure_ascii=False)}"
            for number, node in enumerate(answer)
        ]
        return "\n".join([self.lead_in, *lines])

    def grammar(self, question: Question, limits: Limits) -> str:
        string = r'/"([^"\\\n]|\\["\\])+"/'
        triples = listed(f'"[" {string} ", " {string} ", " {string} "]"', ", ")
        marks = '"：role=" ("C" | "D") "；logical_rel=" ("and" | "or" | "null")'
        return f'{literal(self.lead_in)} ("\\n节点" /[0-9]{{1,3}}/ {marks} "；triples=[" {triples}? "]")+'

    def _read(self, text: str, question: Question) -> list[Item] | None:
        written = [node for node in _written_nodes(without_markup(text)) if "role" in node]
        # Equal nodes are normal in a tree. Equal numbers too mark a repeated line, if the tree is whole without it.
        once = list({repr(node) if "number" in node else index: node for index, node in enumerate(written)}.values())
        is_whole = sum(1 if node["role"].upper() == "D" else -1 for node in once) == 1
        return [
            {
                "role": node["role"].upper(),
                "logical_rel": node.get("logical_rel", "null").lower().replace("none", "null"),
                "triples": node.get("triples", []),
            }
            for node in (once if is_whole else written)
        ] or None

    def blank(self) -> list[Item]:
        return [{"role": "D", "logical_rel": "null", "triples": []}]  # The official scorer fails on an empty list.

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, list) and bool(answer) and all(map(_is_node, answer))

    def scored(self, answer: list[Item]) -> list[Node]:
        return [
            Node(node["role"], node["logical_rel"], frozenset(tuple(map(str.lower, t)) for t in node["triples"]))
            for node in answer
        ]


def _written_nodes(text: str) -> list[Item]:
    """Fields in any order, so that JSON reads too: a number, or a field that comes again, opens the next node."""
    nodes: list[Item] = [{}]
    for token in _TOKEN.finditer(text):
        if token["head"]:
            nodes[-1].setdefault("triples", []).append([_unquote(token[part]) for part in ("head", "relation", "tail")])
            continue
        field = str(token.lastgroup)
        if field == "number" or field in nodes[-1]:
            nodes.append({})
        nodes[-1][field] = [] if field == "triples" else token[field]
    return nodes


def _unquote(string: str) -> str:
    if string[0] not in "\"'“":
        return string.strip()
    with contextlib.suppress(ValueError):
        return json.loads(string)
    return string[1:-1]


def _is_node(node: Any) -> bool:
    return (
        isinstance(node, dict)
        and node.keys() >= {"role", "logical_rel", "triples"}
        and isinstance(node["triples"], list)
        and all(isinstance(t, list) and len(t) == 3 and all(isinstance(s, str) for s in t) for t in node["triples"])
    )
