"""The loss and the dev score of the run behind a file of predictions."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from promptcblue.errors import InputError
from promptcblue.files.hashing import sha256_of
from promptcblue.files.reading import read_json_objects
from promptcblue.runs import ADAPTER, METRICS, RUNS
from promptcblue.scoring.grading import Graded

_MOST_POINTS = 200


@dataclass(frozen=True)
class Chart:
    lines: dict[int, list[tuple[float, float]]]
    """By the number of the file, the points as shares of the width and the height."""
    steps: int
    low: float
    high: float


def run_behind(graded: Graded, named: Sequence[Path]) -> Path | None:
    """A folder that is named, beside the file or under runs/, whose adapter made the predictions."""
    signature = str(graded.answers.rows[0].fields.get("generated_by")) if graded.answers.rows else ""
    if not (adapter := re.search(r"adapter:([0-9a-f]{12})", signature)):
        return None
    beside = graded.answers.path.parent
    folders = (each for each in (*named, beside, beside / "run", *RUNS.glob("*")) if (each / ADAPTER).is_file())
    return next((folder for folder in folders if sha256_of(folder / ADAPTER).startswith(adapter[1])), None)


def charts(runs: Sequence[Path | None]) -> dict[str, Chart]:
    logs = {}
    for number, run in enumerate(runs):
        with contextlib.suppress(InputError):  # A run can be copied without its log.
            logs[number] = [line for _, line in read_json_objects(run / METRICS)] if run else []
    made = {}
    for name in ("loss", "dev_score"):
        series = {n: _thinned([(line["step"], line[name]) for line in log if name in line]) for n, log in logs.items()}
        if points := [point for own in series.values() for point in own]:
            steps, low, high = (
                max(x for x, _ in points),
                min(0, *(y for _, y in points)),
                max(y for _, y in points) or 1,
            )
            lines = {n: [(x / steps, (y - low) / (high - low)) for x, y in own] for n, own in series.items() if own}
            made[name] = Chart(lines, round(steps), low, high)
    return made


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    size = len(points) // _MOST_POINTS + 1
    chunks = (points[start : start + size] for start in range(0, len(points), size))
    return [(chunk[-1][0], fmean(y for _, y in chunk)) for chunk in chunks]
