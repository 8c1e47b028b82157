"""Reading text and JSON as people save them, and writing files that are whole or absent."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import tomllib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from promptcblue.errors import InputError

Readable = Path | zipfile.Path

_GAP = re.compile(r"[\s\ufeff,]*")  # Files joined by `cat` keep each part's BOM.


def read_bytes(path: Readable) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{path}: cannot be read from its zip ({error}). Unpack it, or download it again.") from error


def read_text(path: Readable) -> str:
    """The text of a file in UTF-8, UTF-16 or GBK."""
    content = read_bytes(path)
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "gb18030"], threshold=1).best()
    if text is None:
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{path}:{line}: this is not UTF-8, UTF-16 or GBK text, or is cut short. Save it as UTF-8.")
    return str(text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path}: this is not valid TOML: {error}. Use ASCII quotes and commas, and quote Chinese keys too."
        ) from error


def read_json_document(path: Readable) -> Any:
    """A file that is one JSON array or object."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid JSON ({error}). Mend it there, or copy it again.") from error
    if not isinstance(document, list | dict):
        raise InputError(f"{path}: expected a JSON array or object. Copy the file again.")
    return document


def read_json_objects(path: Readable) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with its first line, from JSON Lines, a JSON array or objects run together."""
    text = read_text(path)
    decoder = json.JSONDecoder(strict=False)  # Hand-edited strings hold raw tabs.
    line, counted, position, in_array = 1, 0, 0, False
    while (position := _skip_gap(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if text[position] == ("]" if in_array else "["):
            in_array, position = not in_array, position + 1
            continue
        if text[position] != "{":
            raise InputError(f'{path}:{line}: expected a JSON object. Write each row as {{"input": ..., ...}}.')
        try:
            record, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{line}: the object that starts here is not valid JSON ({error.msg}: line {error.lineno}, "
                f"column {error.colno}). Mend its quotes, commas and brackets, or remove it."
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(
                f"{path}:{line}: this object is nested too deeply or holds an endless number. Remove it."
            ) from error
        yield line, record
    if in_array:
        raise InputError(f"{path}:{line}: the array is never closed, so the file may be cut short. Copy it again.")


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent) + "\n"


def flush_to_disk(path: Path) -> None:
    """Flush a file, or every file in a folder, so that a rename afterwards never names lost contents."""
    for each in filter(Path.is_file, (path, *path.rglob("*"))):
        with each.open("rb+") as file:
            os.fsync(file.fileno())


@contextlib.contextmanager
def draft_folder(out: Path) -> Iterator[Path]:
    """A folder that gets its name once it is complete, so that a kill or a full disk leaves no part of a model."""
    draft = out.with_name(f".{out.name}.{os.urandom(4).hex()}.tmp")
    draft.mkdir(parents=True)
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A file that takes the path's place once it is complete, so that a kill or a full disk leaves no part of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def open_whole(path: Path) -> Iterator[TextIO]:
    # A lone surrogate becomes the JSON escape that it was read from.
    with _draft_of(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        yield file


def write_whole(path: Path, pieces: Iterable[str]) -> None:
    with open_whole(path) as file:
        file.writelines(pieces)


def write_keeping_earlier(path: Path, content: bytes) -> Path | None:
    """Write a file whole. If another was there, move it aside and return its new name."""
    with _draft_of(path) as draft:
        draft.write_bytes(content)
        return move_aside(path) if path.exists() and path.read_bytes() != content else None


def check_output(path: Path, source: Path) -> None:
    """Refuse an output path that is a folder, or the very file being read."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file name.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path} is also the input. Give --out another name.")


def move_aside(path: Path) -> Path:
    """Rename a file to the first free name such as `predictions.1.jsonl`, and return that name."""
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(value: Any) -> str:
    """Twelve hex digits that identify a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
