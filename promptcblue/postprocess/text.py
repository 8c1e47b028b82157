"""Taking a chat model's decoration off its answer without harming the values inside."""

import re
from collections.abc import Iterator

BULLET = re.compile(r"[-*+>]\s+|[•·●▪]\s*|#{1,6}\s+|[-*](?=[\u4e00-\u9fff])|\(?（?\d{1,3}(?:[)）]|[.．、](?!\d))\s*")
_MARKUP = re.compile(r"```[a-z]*|`|\*\*+")
_UNOFFICIAL_SEPARATOR = re.compile(r"[;；]|(?<!\d)[、,]|[、,](?!\d)")  # Not inside 第4、5指 or 1,25-二羟.
_QUOTED = re.compile(r"[“\"'‘「『【\[*]([^“”\"'‘’「」『』【】\[\]*]+)[”\"'’」』】\]*]")
_NO_VALUE = re.compile(
    r"[(（]?(?:(?:暂?无|没有|空|none|null|n/a|[-—/]+)(?:$|[，,（()）])|未提[及到]|(?:无|没有|未)(?:明确|具体|相关|提及))",
    re.IGNORECASE,
)


def without_thinking(text: str) -> str:
    """Drop a reasoning block, also one that the chat template opened or that never ends."""
    return text.rpartition("</think>")[2].partition("<think>")[0]


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text)


def without_bullet(line: str) -> str:
    bullet = BULLET.match(line)
    return line[bullet.end() :] if bullet else line


def plain_lines(text: str) -> Iterator[str]:
    """Non-blank lines without emphasis. A table row reads as its cells joined by colons."""
    for line in without_markup(text).splitlines():
        line = line.strip()
        if line.startswith("|") and line.endswith("|"):
            line = "：".join(cell.strip() for cell in line[1:-1].split("|"))
        if line:
            yield line


def split_at(marker: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match of a marker, with the text between it and the next one."""
    matches = list(marker.finditer(text))
    ends = [match.start() for match in matches[1:]] + [len(text)]
    return ((match, text[match.end() : end]) for match, end in zip(matches, ends, strict=False))


def clean_value(value: str, prompt: str) -> str:
    """One value without the punctuation that ends it, or quotes that the prompt does not have."""
    value = value.strip().rstrip("。；;，,、 ")
    quoted = _QUOTED.fullmatch(value)
    return quoted[1].strip() if quoted and value not in prompt else value


def means_no_value(value: str) -> bool:
    """Whether the text after a field's name only says that there is nothing, as 无 and 未提及 do."""
    return bool(_NO_VALUE.match(value))


def split_values(text: str, prompt: str) -> list[str]:
    """Split a list of values.

    The official separator always splits. Real values contain the others, so those split a value only when the
    prompt lacks it whole and holds its parts: most of them, or all where the official separator is in use too.
    """
    values = []
    pieces, lowered = text.split("，"), prompt.lower()
    for piece in pieces:
        value = clean_value(piece, prompt)
        parts = [part for raw in _UNOFFICIAL_SEPARATOR.split(value) if (part := clean_value(raw, prompt))]
        needed = len(parts) if len(pieces) > 1 else len(parts) // 2 + 1
        is_list = value.lower() not in lowered and sum(part.lower() in lowered for part in parts) >= needed
        values += parts if is_list else [value]
    return [value for value in values if value]
