"""BERT's basic tokenisation, which the official ROUGE uses, as whole-string operations."""

import string
import unicodedata
from collections.abc import Callable

_CHINESE_BLOCKS = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)


class _LazyTable(dict[int, str]):
    """A table for `str.translate` that works out each character once, when it first occurs."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = self._rule(chr(code))
        return self[code]


def _drop_control(char: str) -> str:
    is_control = unicodedata.category(char).startswith("C") and char not in "\t\n\r"
    return "" if is_control or char == "\ufffd" else char


def _drop_accent_or_isolate(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Mn":
        return ""
    is_chinese = any(first <= ord(char) <= last for first, last in _CHINESE_BLOCKS)
    return f" {char} " if is_chinese or category.startswith("P") or char in string.punctuation else char


_CLEAN = _LazyTable(_drop_control)
_SPLIT = _LazyTable(_drop_accent_or_isolate)


def tokenize(text: str) -> list[str]:
    """Lower case without accents; each Chinese character and each punctuation mark is a token."""
    return unicodedata.normalize("NFD", text.translate(_CLEAN).lower()).translate(_SPLIT).split()
