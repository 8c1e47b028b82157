"""The side of a row that a parser may consult."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """What a row tells the parser. Any part may be absent."""

    prompt: str = ""
    choices: tuple[str, ...] = ()
    gold_text: str = ""
    """Consulted only for which edition's spelling of a label the row uses."""
    text: str = ""
    """The source text, if the row gives it apart from its prompt."""

    @property
    def source(self) -> str:
        return self.text or self.prompt

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(filter(None, map(str.strip, self.choices))))
