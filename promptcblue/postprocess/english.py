"""Answers in English: one label, several labels, or phrases of the text."""

import re
from dataclasses import dataclass

from promptcblue.postprocess.grammar import Limits, listed, literal, one_of, with_mentions
from promptcblue.postprocess.label import Label
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, ItemList
from promptcblue.postprocess.text import plain_lines, without_bullet
from promptcblue.postprocess.vocabulary import Vocabulary

_ENGLISH_CLAUSE = re.compile(r"[.;!\n]|(?<=\?)|\b(?:but|because|since|so|therefore)\b")
_ENGLISH_DENIAL = re.compile(r"\b(?:not|no|neither|nor|never|cannot|without|rather than|instead of)\b|n['’]t\b")
_ENGLISH_ANSWER = re.compile(r"\banswers?(?: ?:| is\b| are\b)")
_ENGLISH_NOTHING = re.compile(r"\W*(?:none|n/a|nothing)\W*$|(?:there (?:is|are) )?no \w", re.IGNORECASE)
_OPENING_WORDS = re.compile(r"^[A-Za-z ]{1,60}:(?: |$)")


def labels_named(text: str, vocabulary: Vocabulary) -> list[str]:
    """The labels that a text gives in any case, without those that it denies or asks about."""
    named = re.compile(rf"(?<![\w-]){vocabulary.pattern}(?![\w-])", re.IGNORECASE)
    label_of = {word.lower(): label for label in vocabulary.labels for word in vocabulary.words_for(label)}
    *before, answer = _ENGLISH_ANSWER.split("\n".join(plain_lines(text)).lower())
    found = []
    for clause in _ENGLISH_CLAUSE.split(answer):
        start = 0
        for match in named.finditer(clause) if not clause.endswith("?") else ():
            if _ENGLISH_DENIAL.search(clause, start, match.start()):
                break
            found.append(label_of.get(match[0], ""))
            start = match.end()
        if found and before and "\n" not in answer.strip():
            break  # What follows an announced answer explains it.
    return list(dict.fromkeys(filter(None, found)))


class EnglishLabel(Label):
    def _read(self, text: str, question: Question) -> str | None:
        vocabulary = self.vocabulary.including(question.choices)
        opening = re.split(r"[.,:\n]\s| [-(]", text, maxsplit=1)[0].strip("*\"'. ").lower()
        if (label := vocabulary.label_of(opening)) and "," not in text[: len(opening) + 1] and "answer" not in text:
            return label
        labels = labels_named(text, vocabulary)
        return labels[0] if len(labels) == 1 else None


@dataclass(frozen=True)
class LabelSet(ItemList):
    vocabulary: Vocabulary
    nothing: str

    label_field = "label"
    item_fields = ("label",)
    columns = ()

    def render(self, answer: list[Item], question: Question) -> str:
        return "; ".join(dict.fromkeys(item["label"] for item in answer)) or self.nothing

    def grammar(self, question: Question, limits: Limits) -> str:
        return f"{literal(self.nothing)} | {listed(one_of(question.choices or self.labels), '; ')}"

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        if labels := labels_named(text, self.vocabulary.including(question.choices)):
            return [{"label": label} for label in labels]
        return [] if _ENGLISH_NOTHING.match(_OPENING_WORDS.sub("", text)) else None


@dataclass(frozen=True)
class Phrases(ItemList):
    """Mentions of one kind. The text has a space between all its tokens, which a model may well leave out."""

    nothing: str

    item_fields = ("entity",)

    def render(self, answer: list[Item], question: Question) -> str:
        return "; ".join(dict.fromkeys(item["entity"] for item in answer)) or self.nothing

    def grammar(self, question: Question, limits: Limits) -> str:
        answer = f"{literal(self.nothing)} | {listed('MENTION', '; ')}"
        return with_mentions(answer, question.source, limits, without=";", unit="words")

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        source = question.source
        pieces = dict.fromkeys(piece.strip() for line in text.splitlines() for piece in line.split(";"))
        phrases = [phrase for piece in pieces if piece != self.nothing for phrase in _phrases_in(piece, source)]
        return [{"entity": phrase} for phrase in dict.fromkeys(phrases)]


def _phrases_in(piece: str, source: str) -> list[str]:
    if piece and piece in source:
        return [piece]
    piece = _OPENING_WORDS.sub("", without_bullet(piece).replace("**", "")).strip("\"'“”`. ")
    if not piece or (not _as_in(source, piece) and _ENGLISH_NOTHING.match(piece)):
        return []
    parts = [part.strip("\"'“” ") for part in re.split(r", (?:and )?| and ", piece)]
    if not _as_in(source, piece) and any(_as_in(source, part) for part in parts):
        return [_as_in(source, part) or part for part in parts if part]
    return [_as_in(source, piece) or piece]


def _as_in(source: str, phrase: str) -> str:
    """The source's own spacing and case of a phrase, if it has the phrase."""
    spaced, lowered = " ".join(re.findall(r"\w+|\S", phrase)), source.lower()
    for written in (phrase, spaced):
        if written in source:
            return written
        if len(lowered) == len(source) and (start := lowered.find(written.lower())) >= 0:
            return source[start : start + len(written)]
    return ""
