"""Results on disk as they finish, so that the same command resumes after a kill."""

import contextlib
import glob
import json
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
from promptcblue.files import read_json_objects, to_json


class Journal:
    """One line per finished row, in a file per process. They are named after the job, so no other ever reads them."""

    def __init__(self, out: Path, job: str, process: int) -> None:
        self._stem = out.with_name(f"{out.name}.{job}")
        self._own = Path(f"{self._stem}.{process}.partial")
        self._own.parent.mkdir(parents=True, exist_ok=True)
        self._append("\n")  # Ends a line that a kill cut short.

    def add(self, index: int, result: dict[str, Any]) -> None:
        self._append(to_json([index, result]))

    def results(self) -> dict[int, dict[str, Any]]:
        """By row, from every process of this or an earlier attempt."""
        results = {}
        for line in (line for path in self._files() for line in path.read_bytes().split(b"\n")):
            with contextlib.suppress(ValueError):
                index, result = json.loads(line)
                results[index] = result
        return results

    def remove(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def _append(self, text: str) -> None:
        with self._own.open("a", encoding="utf-8") as file:
            file.write(text)

    def _files(self) -> list[Path]:
        return sorted(self._stem.parent.glob(f"{glob.escape(self._stem.name)}.*.partial"))


def holds_job(out: Path, generated_by: str, rows: int) -> bool:
    """Whether a file is the complete output of this very job."""
    try:
        return [fields.get("generated_by") for _, fields in read_json_objects(out)] == [generated_by] * rows
    except InputError:
        return False
