"""Shortening a prompt that does not fit the context, without touching its instruction."""

import bisect
import re
from collections.abc import Callable, Sequence

from promptcblue.modeling.chat import ChatEncoder
from promptcblue.rows import Row

_TURN = re.compile(r"\s*(?:患者|病人|医生)[：:]")
_INSTRUCTION = re.compile(r"[：:]\s*$|^.{0,12}(?:说明|选项|候选|问题|要求|格式|发现实体).{0,4}[：:]")
_KEPT_ENDS = 48
"""Characters kept at each end of a shortened line, where an instruction may share the line with the text."""


def trim_prompt(row: Row, encoder: ChatEncoder, most_tokens: int) -> list[int] | None:
    """The tokens of the row's prompt, cut as little as it takes to fit, or None if it cannot fit."""
    shortened = shorten(row.prompt, row.choices, lambda text: len(encoder.prompts([text])[0]) <= most_tokens)
    return None if shortened is None else encoder.prompts([shortened])[0]


def shorten(prompt: str, choices: Sequence[str], fits: Callable[[str], bool]) -> str | None:
    """Drop dialogue turns, oldest first and never the last; then cut the middle out of the longest line of text."""
    lines = prompt.split("\n")
    turns = _older_turns(lines, choices)

    def without_turns(count: int) -> str:
        dropped = {index for turn in turns[:count] for index in turn}
        return "\n".join(line for index, line in enumerate(lines) if index not in dropped)

    if (shortened := _least_cut(without_turns, len(turns), fits)) is not None:
        return shortened
    lines = without_turns(len(turns)).split("\n")
    longest = max((line for line in lines if not _is_instruction(line, choices)), key=len, default="")

    def without_middle(count: int) -> str:
        start = (len(longest) - count) // 2
        return "\n".join(line[:start] + "…" + line[start + count :] if line is longest else line for line in lines)

    return _least_cut(without_middle, len(longest) - 2 * _KEPT_ENDS, fits)


def _older_turns(lines: list[str], choices: Sequence[str]) -> list[list[int]]:
    """The line numbers of each turn but the last. A turn runs on until the next speaker or an instruction."""
    turns: list[list[int]] = []
    in_turn = False
    for index, line in enumerate(lines):
        if _TURN.match(line):
            turns.append([])
            in_turn = True
        elif _is_instruction(line, choices):
            in_turn = False
        if in_turn:
            turns[-1].append(index)
    return turns[:-1]


def _is_instruction(line: str, choices: Sequence[str]) -> bool:
    lists_choices = len(choices) > 1 and all(choice in line for choice in choices)
    return not _TURN.match(line) and (lists_choices or bool(_INSTRUCTION.search(line)))


def _least_cut(cut: Callable[[int], str], most: int, fits: Callable[[str], bool]) -> str | None:
    amount = bisect.bisect_left(range(most + 1), True, key=lambda count: fits(cut(count)))
    return cut(amount) if amount <= most else None
