"""What every answer shape provides, and the part that list-like shapes have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

from promptcblue.postprocess.text import without_thinking

Item = dict[str, Any]

_FOUND_NOTHING = re.compile(
    r"^\W?(?:无|没有)\W?$|(?:没有|不包含|不存在|未)[^。，,\n]{0,30}(?:实体|三元组|关系|事件|症状|标准词)"
)


@dataclass(frozen=True)
class Question:
    """What a row tells the parser. Any part may be absent."""

    prompt: str = ""
    choices: tuple[str, ...] = ()
    gold_text: str = ""
    """Consulted only for which edition's spelling of a label the row uses."""


class Shape(ABC):
    layout: ClassVar[str]
    """The structured answer in words, for messages."""
    may_be_empty: ClassVar[bool] = False
    """Whether an empty gold text is a way to say that nothing was found."""

    @abstractmethod
    def render(self, answer: Any, question: Question) -> str:
        """The official text of a structured answer."""

    def parse(self, text: str, question: Question) -> Any | None:
        """The structured answer in a model's output, or None when nothing can be read."""
        text = without_thinking(text).strip()
        return self._read(text, question) if text else None

    @abstractmethod
    def _read(self, text: str, question: Question) -> Any | None:
        """Parse text that is not blank and holds no thinking block."""

    @abstractmethod
    def blank(self) -> Any:
        """What a structured file holds for an unparsed answer."""

    @abstractmethod
    def accepts(self, answer: Any) -> bool:
        """Whether a value from a structured file has this shape's layout."""

    @abstractmethod
    def scored(self, answer: Any) -> Any:
        """The answer as its metric compares it."""


class ItemList(Shape):
    """An answer that is a list of objects, scored as a set."""

    layout = "a list of objects"
    may_be_empty = True

    def _read(self, text: str, question: Question) -> list[Item] | None:
        items = self._read_items(text, question)
        if items is None and self._says_nothing_found(text):
            return []
        return items

    @abstractmethod
    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        """The items, or None when the text has none of this shape's structure."""

    def _says_nothing_found(self, text: str) -> bool:
        return bool(_FOUND_NOTHING.search(text.partition("。")[0])) or text == self.render([], Question())

    def blank(self) -> list[Item]:
        return []

    def accepts(self, answer: Any) -> bool:
        return isinstance(answer, list) and all(isinstance(item, dict) for item in answer)

    def scored(self, answer: list[Item]) -> frozenset[Hashable]:
        # As officially: values alone, in the order of their sorted keys, and order counts inside a value.
        return frozenset(repr([item[key] for key in sorted(item)]) for item in answer)
