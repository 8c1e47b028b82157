"""The most that is read. Each limit is far above real data, and input past it is refused before it costs much."""

from typing import Any

from promptcblue.errors import InputError

FILE_BYTES = 4 * 2**30
"""Of one file, and of all that a zip holds."""
SETTINGS_BYTES = 4 * 2**20
"""Of a recipe, a task or a file of templates in TOML or YAML, whose parsers are slow."""
TEXT_CHARACTERS = 1_000_000
"""Of a prompt or an answer."""
NESTING = 64
EXPANSION, FREELY_EXPANDED_BYTES = 200, 64 * 2**20
"""Text shrinks about tenfold. A zip that claims far more must be small."""
SHEET_CELLS = 20_000_000


def check_text(text: str, name: str, origin: str) -> None:
    if len(text) > TEXT_CHARACTERS:
        raise InputError(
            f"{origin}: {name} has {len(text):,} characters, past the limit of {TEXT_CHARACTERS:,}. Split or remove it."
        )


def check_nesting(value: Any, origin: str) -> None:
    level = [value]
    for _ in range(NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, (dict, list))]):
            return
    raise nested_too_deeply(origin)


def nested_too_deeply(origin: str) -> InputError:
    return InputError(f"{origin}: this is nested too deeply, past the limit of {NESTING} levels. Flatten or remove it.")
