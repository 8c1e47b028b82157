"""Results on disk as they finish, so that the same command resumes after a kill."""

import contextlib
import json
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError
from promptcblue.files import read_json_objects, to_json


class Journal:
    """One line per finished row. The file is named after the job, so no other model or setting ever reads it."""

    def __init__(self, out: Path, job: str) -> None:
        self.path = out.with_name(f"{out.name}.{job}.partial")
        self.results: dict[int, dict[str, Any]] = {}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            for line in file:
                with contextlib.suppress(ValueError):  # A kill can cut the last line short.
                    index, result = json.loads(line)
                    self.results[index] = result
            file.write(b"\n")

    def add(self, index: int, result: dict[str, Any]) -> None:
        self.results[index] = result
        with self.path.open("a", encoding="utf-8") as file:
            file.write(to_json([index, result]))


def holds_job(out: Path, generated_by: str, rows: int) -> bool:
    """Whether a file is the complete output of this very job."""
    try:
        return [fields.get("generated_by") for _, fields in read_json_objects(out)] == [generated_by] * rows
    except InputError:
        return False
