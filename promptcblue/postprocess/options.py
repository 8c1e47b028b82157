"""The letters of one or more options of an exam question."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from promptcblue.postprocess.grammar import Limits, literal, one_of
from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Shape
from promptcblue.postprocess.text import without_bullet, without_markup

OPTION_LETTERS = "ABCDEF"

# Not the letters of CT, CD4, B超 or 维生素A.
_LETTER_RUN = r"(?<![A-Za-z\d])(?<!维生素)[A-F]{1,6}(?![A-Za-z\d超型期级族肽波]|细胞|淋巴|反应|受体|-\d)"
_DECORATION = r"""(?:[ "'“”()\[\]【】{}$]|选?项|\\boxed|\\text){0,8}+"""
_JOINED = rf"(?>{_LETTER_RUN}(?:{_DECORATION}(?:[、/+和与及&]|以及|and)?{_DECORATION}{_LETTER_RUN}){{0,5}})"
# Past a comma or a line's end, letters belong to the answer only if no words about them follow: 选C，A项错误.
_LIST_ENDS = r"$|[\n。;两二三四五]|\.(?:$|\n)|,(?![不错]|有误)|[均都]?正确"
_PAST_COMMA = rf"[,;]{_DECORATION}(?:and )?{_JOINED}(?={_DECORATION}(?:{_LIST_ENDS}))"
_ON_NEXT_LINE = rf"\n{_JOINED}(?=[.。]?(?:$|\n))"
_LETTER_LIST = rf"({_JOINED}(?:{_DECORATION}(?:{_PAST_COMMA}|{_ON_NEXT_LINE})){{0,5}}+)"
_ONLY_LETTERS = re.compile(rf"{_DECORATION}{_LETTER_LIST}{_DECORATION}[.。]?")

_THEN_LETTERS = (
    rf"(?:[\s:\]】>]|应该?|当|就|只能|则|是|为|选|择|有|包括|的|如下|is|are|option){{0,8}}{_DECORATION}{_LETTER_LIST}"
)
_ANNOUNCEMENTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!错误)(?<!错误的)(?<!不)(?:答案|正确的?选[项择]|[Aa]nswers?|\\boxed|^答){_THEN_LETTERS}",
        rf"{_LETTER_LIST}{_DECORATION}(?:[均都]?[是为]正确的?(?:答案|选项)|[均都]?符合题意)",
        rf"(?:(?:所以|因此|故|综上)[^。\n]{{0,24}}?(?<![不非])(?<!不[能应])[是为有选]){_THEN_LETTERS}",
        rf"(?<![不别勿如若果易误])(?<![不别勿][能应该要可])(?<!不应该)选(?!项){_THEN_LETTERS}",
        rf"(?<!不)(?:正确|符合题意|最[合恰][适当])的{_THEN_LETTERS}",
    )
]
"""Firmest first."""
_REJECTED_AFTER = re.compile(rf"{_DECORATION}(?:[均都是]?(?:不[对正符选是]|错|有误|排除|干扰)|[吗?])")
_HEDGE_AFTER = re.compile(rf"{_DECORATION},?(?:或者?|还是|or){_DECORATION}{_LETTER_RUN}")
_OPTION_LINE = re.compile(r"^([A-F])[.、:)] ?(.*)$", re.MULTILINE)
_PASSES_JUDGEMENT = re.compile("不?正确|错|不[对符选]|排除")


@dataclass(frozen=True)
class Options(Shape):
    asks_for_one: str
    """The words by which a prompt says that exactly one option is right."""

    layout = 'a string of letters, such as "ABD"'

    def render(self, answer: str, question: Question) -> str:
        return self.scored(answer)

    def grammar(self, question: Question, limits: Limits) -> str:
        letters = question.choices or tuple(OPTION_LETTERS)
        if self.asks_for_one in question.prompt:
            return one_of(letters)
        return f"({' '.join(f'{literal(letter)}?' for letter in letters)}) & /.+/"

    def _read(self, text: str, question: Question) -> str | None:
        options = dict(_OPTION_LINE.findall(unicodedata.normalize("NFKC", question.prompt)))
        text = "\n".join(without_bullet(line.strip()) for line in without_markup(text).splitlines() if line.strip())
        text = unicodedata.normalize("NFKC", text)
        if "\n" not in text and (only := _ONLY_LETTERS.fullmatch(text.upper())):
            return self.scored(only[1])
        if len(meant := [letter for letter, words in options.items() if words.rstrip("。") == text.rstrip("。")]) == 1:
            return meant[0]
        for letter, words in options.items():  # An option's own words may hold letters.
            text = re.sub(rf"(?<![A-Za-z]){letter}[.、:) ]{{1,2}}{re.escape(words)}", letter, text) if words else text
        letters = _announced(text)
        return self.scored(_set_out(text, len(options)) if letters is None else letters) or None

    def blank(self) -> str:
        return ""

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, str) and set(answer) <= set(OPTION_LETTERS)

    def scored(self, answer: str) -> str:
        return "".join(letter for letter in OPTION_LETTERS if letter in answer)


def _announced(text: str) -> str | None:
    """The last of the firmest announcements. It is empty if that one hedges between options."""
    for announcement in _ANNOUNCEMENTS:
        for match in reversed(list(announcement.finditer(text))):
            if _HEDGE_AFTER.match(text, match.end(1)):
                return ""
            if not _REJECTED_AFTER.match(text, match.end(1)):
                return match[1]
    return None


def _set_out(text: str, offered: int) -> str:
    """Letters that no words announce: on the first or the last line, or opening the lines of a list."""
    lines = text.split("\n")
    alone = [only[1] if (only := _ONLY_LETTERS.fullmatch(line)) else "" for line in lines]
    if all(alone):
        return "".join(alone) if len(lines) != offered else ""  # A copy of all the options chooses none.
    if sum(map(bool, alone)) == 1 and (alone[0] or alone[-1]):
        return alone[0] or alone[-1]
    opening = re.match(rf"{_LETTER_LIST}(?:。|,? ?(?:因为|解析|理由))", text)
    if opening:
        return opening[1]
    listing = _OPTION_LINE.findall(text)
    is_plain_list = len(listing) == len(lines) != offered and not _PASSES_JUDGEMENT.search(text)
    return "".join(letter for letter, _ in listing) if is_plain_list else ""
