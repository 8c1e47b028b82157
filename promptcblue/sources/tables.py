"""A user's tables as examples, in splits."""

import random
import re
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError, suggest
from promptcblue.sources.columns import Columns, TableRow
from promptcblue.sources.example import SPLITS, Example, Notes
from promptcblue.sources.native_format import locate
from promptcblue.sources.splitting import divide, split_in_cell, split_in_name
from promptcblue.sources.table_answers import TERM_SEPARATOR, has_answer, read_answer
from promptcblue.tasks import Task


def read_tables(
    paths: list[Path], task: Task, mapping: dict[str, str], shares: tuple[float, ...] | None, seed: int, notes: Notes
) -> dict[str, list[Example]]:
    """Examples by split: the one that a row, its sheet or its file names, else a random one. Unlabelled go to test."""
    columns = Columns.of(task, mapping)
    splits: dict[str | None, list[Example]] = {split: [] for split in (*SPLITS, None)}
    for path in paths:
        for split, rows in _by_named_split(list(columns.read(path, notes)), path, shares is None, notes).items():
            _check_unused_columns(rows, task)
            for row, example in _examples(rows, task, path, notes):
                if example.answer is None:
                    notes.remark(row.origin, "no label, so put in test.jsonl")
                splits["test" if example.answer is None else split].append(example)
    for split, example in divide(splits.pop(None), shares or (80, 20), random.Random(f"{seed}/split")):
        splits[split].append(example)
    used = {label for examples in splits.values() for example in examples for label in task.labels_in(example.answer)}
    if used and (unused := [label for label in task.offered_labels if label not in used]):
        notes.remark(task.name, f"prompts offer {len(unused)} labels that no row has; a task of your own can omit them")
    return {split: examples for split, examples in splits.items() if split and examples}


def _by_named_split(rows: list[TableRow], path: Path, by_name: bool, notes: Notes) -> dict[str | None, list[TableRow]]:
    if not rows:
        raise InputError(f"{path}: the table has no rows. Put one example in each row below the header.")
    sheets = dict.fromkeys(row.sheet for row in rows)
    of_sheet = {sheet: split_in_name(sheet) or split_in_name(path.stem) if by_name else None for sheet in sheets}
    for sheet, split in of_sheet.items():
        if split:
            notes.remark(
                f"{path}[{sheet}]" if sheet else path, f"taken as {split} by its name (--split overrides that)"
            )
    named: dict[str | None, list[TableRow]] = {}
    for row in rows:
        if row.cells["text"] or not named:  # A row without a text continues the one above.
            split = split_in_cell(row.cells.get("split", ""), row.origin) or of_sheet[row.sheet]
        named.setdefault(split, []).append(row)
    return named


def _check_unused_columns(rows: list[TableRow], task: Task) -> None:
    """Beside columns named after entity types, one that only quotes the texts is a misspelt or unknown type."""
    if task.shape.label_field != "type" or not rows[0].cells.keys() & set(task.shape.labels):
        return
    for name in rows[0].unused:
        cells = [(row, str(row.unused[name])) for row in rows if row.unused.get(name)]
        if cells and all(re.split("[，、,；;]", cell)[0] in row.cells["text"] != cell for row, cell in cells):
            raise InputError(
                f"{cells[0][0].origin}: the column {name!r} holds entities, but is not a label of {task.name}. "
                f"{suggest(name, task.offered_labels)}"
            )


def _examples(rows: list[TableRow], task: Task, path: Path, notes: Notes) -> list[tuple[TableRow, Example]]:
    # Where nothing found is an answer, an empty cell gives it, unless these rows have no labels at all.
    is_list = task.shape.may_be_empty and any(has_answer(task, row) for row in rows)
    examples: dict[object, tuple[TableRow, Example]] = {}
    previous, document = None, ""
    for row in rows:
        inputs = {slot: row.cells.get(slot, "") for slot in task.inputs}
        if is_list and previous and not inputs["text"] and has_answer(task, row):
            previous.answer += read_answer(task, row, previous.text)  # Merged cells leave the text in the first row.
            continue
        for slot, value in inputs.items():
            if not isinstance(value, str) or (not value and slot != "findings"):
                raise InputError(f"{row.origin}: {slot} is empty or is not text. Fill it in, or remove the row.")
        document = row.cells.get("document") or document  # Merged cells again, or a number written only once.
        if re.fullmatch(r"\d(\.\d+)?E\+\d+", str(document)):
            raise InputError(
                f"{row.origin}: a spreadsheet has rounded the document's number to {document}, so documents cannot "
                "be told apart. Format that column as text, fill it in again, and save the table."
            )
        # The items of one text may each have a row.
        key = (str(document), *inputs.values()) if is_list else row.number
        text = inputs.pop("text")
        candidates = _candidates(row.cells.get("candidates", ""))
        source_id = str(document) if document else f"{path.name}#{row.number}"
        _, previous = examples.setdefault(key, (row, Example(text, None, inputs, source_id, candidates=candidates)))
        if is_list:
            previous.answer = (previous.answer or []) + read_answer(task, row, text)
        elif has_answer(task, row):
            previous.answer = read_answer(task, row, text)
    for row, example in examples.values():
        if example.answer == [] and not has_answer(task, row):
            advice = "move texts that are not yet labelled to another file"
            notes.remark(row.origin, f"no answer, so read as nothing to find; {advice}")
        _complete(example, task, row.origin, notes)
    return list(examples.values())


def _candidates(cell: str | list[str]) -> tuple[str, ...]:
    terms = map(str, cell) if isinstance(cell, list) else TERM_SEPARATOR.split(str(cell))
    return tuple(dict.fromkeys(term.strip() for term in terms if term.strip()))


def _complete(example: Example, task: Task, origin: str, notes: Notes) -> None:
    if example.inputs.get("findings") == "":
        if example.answer is None:
            raise InputError(f"{origin}: there are no findings to judge. List them in a column named findings.")
        example.inputs["findings"] = "，".join(dict.fromkeys(item["entity"] for item in example.answer)) or "无"
    if example.answer and (task.shape.label_field == "type" or task.metric == "span_f1"):
        absent = [item for item in example.answer if item["entity"] not in example.text]
        if absent:
            notes.remark(origin, "an entity is not in its text; check the spelling")
        spans = (span for item in example.answer for span in _with_offsets(item, example.text))
        example.answer = list({repr(span): span for span in spans}.values())


def _with_offsets(item: dict[str, Any], text: str) -> list[dict[str, Any]]:
    """The span that the table gives, or else every occurrence."""
    start, mention = item.pop("start_idx", None), item["entity"]
    if isinstance(start, int) and start >= 0 and text.startswith(mention, start):
        return [item | {"start_idx": start, "end_idx": start + len(mention)}]
    return locate([item], text) or [item]
