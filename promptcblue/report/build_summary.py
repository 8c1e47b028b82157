"""A build's summary for the terminal."""

from pathlib import Path
from typing import Any

from promptcblue.report.sheet import Sheet
from promptcblue.sources.example import SPLITS

_PLACES_SHOWN = 6


def print_summary(summary: dict[str, Any], out: Path) -> None:
    table = Sheet(["Task"], ["Train", "Dev", "Test", "Labels", "Longest prompt", "Ceiling"])
    notes = ["The ceiling is the score of the targets themselves against `gold`, on the first of dev, train and test."]
    for name, task in summary["tasks"].items():
        splits = task["splits"]
        labels = {label for split in splits.values() for label in split["labels"]}
        longest = max((split["prompt_characters"]["longest"] for split in splits.values()), default=0)
        rows = [f"{splits[split]['rows']:,}" if split in splits else "" for split in SPLITS]
        ceiling = task.get("ceiling", {})
        table.add(name, *rows, str(len(labels) or ""), f"{longest:,}", f"{ceiling['score']:.2f}" if ceiling else "")
        if "retrieval_recall" in ceiling:
            notes.append(f"{name}: the candidates hold {ceiling['retrieval_recall']:.2f}% of the gold terms.")
        for split, sources in task["also_in_train"].items():
            notes.append(f"{name}: {_some(sources)} in {split} also occurs in train.")
    for heading, found in (("Skipped", summary["skipped"]), ("Note on", summary["remarks"])):
        notes += [f"{heading} {_some(places)}: {reason}." for reason, places in list(found.items())[:20]]
    table.notes = [*notes, f"Wrote {out}. {out / 'summary.json'} has the label counts, the lengths and every place."]
    table.show()


def _some(places: list[str]) -> str:
    """The first place, and a few more of the same file by their ids alone."""
    file = places[0].rpartition(", ")[0]
    more = [place.removeprefix(f"{file}, ") for place in places[1:_PLACES_SHOWN] if place.startswith(f"{file}, ")]
    left = len(places) - 1 - len(more)
    return ", ".join([places[0], *more]) + (f" and {left:,} more" if left else "")
