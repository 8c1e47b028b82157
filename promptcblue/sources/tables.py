"""A user's tables as examples, in splits."""

import random
import re
from pathlib import Path

from promptcblue.errors import InputError, suggest
from promptcblue.sources.columns import Columns, TableRow
from promptcblue.sources.example import SPLITS, Example, Notes
from promptcblue.sources.native_format import locate
from promptcblue.sources.table_answers import has_answer, read_answer
from promptcblue.tasks import Task

_SPLIT_NAMES = {"train": "train 训练 训练集", "dev": "dev val valid validation 验证 验证集", "test": "test 测试 测试集"}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names.split()}


def read_tables(
    paths: list[Path], task: Task, mapping: dict[str, str], shares: tuple[float, ...] | None, seed: int, notes: Notes
) -> dict[str, list[Example]]:
    """Examples by split: the one that a row or its file names, else a random one. Unlabelled texts go to test."""
    columns = Columns(task, mapping)
    splits: dict[str | None, list[Example]] = {split: [] for split in (*SPLITS, None)}
    for path in paths:
        rows = list(columns.read(path, notes))
        if not rows:
            raise InputError(f"{path}: the table has no rows. Put one example in each row below the header.")
        named = [_SPLIT_OF[word] for word in re.split(r"[\W_]+", path.stem.lower()) if word in _SPLIT_OF]
        file_split = named[-1] if named and shares is None else None
        for row, example in _examples(rows, task, path, notes):
            if example.answer is None:
                notes.remark(row.origin, "no label, so put in test.jsonl")
            splits["test" if example.answer is None else _named_split(row) or file_split].append(example)
    for split, example in _divide(splits.pop(None), shares or (80, 20), random.Random(f"{seed}/split")):
        splits[split].append(example)
    used = {label for examples in splits.values() for example in examples for label in task.labels_in(example.answer)}
    if used and (unused := [label for label in task.offered_labels if label not in used]):
        notes.remark(task.name, f"prompts offer {len(unused)} labels that no row has; a task of your own can omit them")
    return {split: examples for split, examples in splits.items() if split and examples}


def _examples(rows: list[TableRow], task: Task, path: Path, notes: Notes) -> list[tuple[TableRow, Example]]:
    # Where nothing found is an answer, an empty cell gives it, unless the table has no labels at all.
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
        _complete(example, task, row.origin, notes)
    return list(examples.values())


def _candidates(cell: str | list[str]) -> tuple[str, ...]:
    terms = map(str, cell) if isinstance(cell, list) else re.split(r"##|[，；;\n]", str(cell))
    return tuple(dict.fromkeys(term.strip() for term in terms if term.strip()))


def _complete(example: Example, task: Task, origin: str, notes: Notes) -> None:
    if example.inputs.get("findings") == "":
        if example.answer is None:
            raise InputError(f"{origin}: there are no findings to judge. List them in a column named findings.")
        example.inputs["findings"] = "，".join(dict.fromkeys(item["entity"] for item in example.answer)) or "无"
    if example.answer and task.shape.label_field == "type":
        absent = [item for item in example.answer if item["entity"] not in example.text]
        if absent:
            notes.remark(origin, "an entity is not in its text; check the spelling")
        distinct = {(item["entity"], item["type"]): item for item in example.answer}.values()
        example.answer = [span for item in distinct for span in locate([item], example.text) or [item]]


def _named_split(row: TableRow) -> str | None:
    name = str(row.cells.get("split", "")).lower()
    if name and name not in _SPLIT_OF:
        raise InputError(f"{row.origin}: {name!r} is not a split. {suggest(name, SPLITS)}")
    return _SPLIT_OF.get(name)


def _divide(examples: list[Example], shares: tuple[float, ...], rng: random.Random) -> list[tuple[str, Example]]:
    """Give out whole groups, each to the split that is furthest below its share."""
    groups = _groups(examples)
    rng.shuffle(groups)
    wanted = {split: share for split, share in zip(SPLITS, shares, strict=False) if share}
    sizes = dict.fromkeys(wanted, 0)
    split_of: dict[int, str] = {}
    for group in groups:
        split = min(wanted, key=lambda split: sizes[split] / wanted[split])
        sizes[split] += len(group)
        split_of |= dict.fromkeys(group, split)
    return [(split_of[index], example) for index, example in enumerate(examples)]


def _groups(examples: list[Example]) -> list[list[int]]:
    """Examples of one document belong together, and so do equal ones of two documents."""
    leader = list(range(len(examples)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = index = leader[leader[index]]
        return index

    first_with: dict[object, int] = {}
    for index, example in enumerate(examples):
        for key in (example.source_id, (example.text,)):
            leader[find(index)] = find(first_with.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(examples)):
        groups.setdefault(find(index), []).append(index)
    return list(groups.values())
