"""The answer in a table's row. These are people's labels, so nothing is guessed and nothing dropped."""

import json
import re
from typing import Any

from promptcblue.errors import InputError, suggest
from promptcblue.postprocess import Question
from promptcblue.postprocess.english import LabelSet
from promptcblue.postprocess.options import Options
from promptcblue.postprocess.rating import Rating
from promptcblue.postprocess.text import means_no_value, split_values
from promptcblue.sources.columns import TableRow
from promptcblue.sources.texts import clean_term
from promptcblue.tasks import Task

TERM_SEPARATOR = re.compile(r"##|[，；;\n]")
_PLAIN_VALUE = re.compile(r"[\d.]+|[A-Fa-f、，, ]+")


def has_answer(task: Task, row: TableRow) -> bool:
    return any(row.cells.get(name, "") != "" for name in ("answer", *task.shape.columns))


def read_answer(task: Task, row: TableRow, text: str) -> Any:
    """The structured answer, from the `answer` cell (text or JSON) or from a column for each of its parts."""
    cell, shape = row.cells.get("answer", ""), task.shape
    parts = {name: row.cells[name] for name in shape.columns if name in row.cells}
    if shape.columns and set(shape.item_fields) - parts.keys() == {shape.label_field}:
        cell, parts[shape.label_field] = "", cell  # Beside an entity column, one called "label" holds the item's.
    if cell == "":
        answer = _from_columns(task, parts, text)
    elif isinstance(shape, Options | Rating):
        answer = shape.parse(str(cell), Question()) if _PLAIN_VALUE.fullmatch(str(cell)) else None
    elif isinstance(shape.blank(), str):
        answer = cell
    elif isinstance(cell, str) and not cell.startswith(("[", "{")):
        answer = _from_text(task, cell, text, row.origin)
    else:
        answer = _from_json(cell, row.origin)
    if task.has_candidates and isinstance(answer, list):
        answer = [{"entity": each} if isinstance(each, str) else each for each in answer]
    if not shape.accepts(answer):
        raise InputError(f"{row.origin}: an answer of {task.name} is {shape.layout}. Correct this one.")
    if isinstance(answer, str):
        return _label(task, answer, row.origin) if shape.labels else answer
    return [_item(task, item, row.origin) for item in answer] if shape.item_fields else answer


def _from_columns(task: Task, cells: dict[str, Any], text: str) -> Any:
    shape = task.shape
    if not shape.item_fields:
        return cells
    by_label = [
        {"entity": mention, "type": label}
        for label in shape.labels
        if (cell := str(cells.get(label, ""))) and not (len(cell) <= 3 and means_no_value(cell))
        for mention in _listed(cell, text)
    ]
    item = {name: cells.get(name, "") for name in shape.item_fields}
    if not any(item.values()):
        return by_label
    lists = {name: _listed(item[name], text) for name in shape.list_fields if isinstance(item[name], str)}
    return [*by_label, item | lists]


def _listed(cell: str, text: str) -> list[str]:
    """People list with 、 too, but not beside another separator, nor in 水、电解质紊乱 or 第4、5指."""
    cell = re.sub(r"##|\r?\n", "，", cell)
    if (
        "，" not in cell
        and all(len(part) > 1 and part in text for part in cell.split("、"))
        and not re.search(r"\d、\d", cell)
    ):
        return cell.split("、")
    return split_values(cell, text)


def _from_text(task: Task, cell: str, text: str, origin: str) -> Any:
    shape, question = task.shape, Question(text)
    if task.has_candidates:
        terms = [] if shape.parse(cell, Question()) == [] else TERM_SEPARATOR.split(cell)
        return [term for term in map(clean_term, terms) if term]
    if isinstance(shape, LabelSet) and cell.lower() != shape.nothing:
        return [{"label": label.strip().lower()} for label in re.split("[;,\n]", cell) if label.strip()]
    answer = shape.parse(cell, question)
    # The parser passes over a part with an unknown label, so each part must be readable alone.
    for part in (
        re.split(r"[；;\n]|[，,](?=[^，,：:]{1,12}[：:])", cell)
        if shape.labels and "entity" in shape.item_fields
        else []
    ):
        if shape.label_field == "type" and shape.vocabulary.label_of(part.partition("实体：")[0]):
            continue  # The official heading of a known type, which needs no second reading.
        if re.search("[：:]", part) and part.strip() not in text and shape.parse(part, question) is None:
            before, _, after = part.replace(":", "：").rpartition("：")
            _label(task, before.removesuffix("实体") if shape.label_field == "type" else after, origin)
    for heading in re.findall(r"(?m)^(\w{2,6})[：:]", cell) if isinstance(answer, dict) else []:
        if shape.parse(f"{heading}：有", question) is None:
            raise InputError(
                f"{origin}: {heading!r} is not a section of {task.name}. {suggest(heading, shape.columns)}"
            )
    if answer is None:
        raise InputError(f"{origin}: cannot read this as an answer of {task.name}. Write its official text, or JSON.")
    return answer


def _from_json(cell: Any, origin: str) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: the answer starts like JSON but is not valid ({error}). Correct it.") from error


def _item(task: Task, item: dict[str, Any], origin: str) -> dict[str, Any]:
    shape = task.shape
    checked = {}
    for name in shape.item_fields:
        value = item.get(name, [] if name in shape.list_fields else "")
        if name == "object" and isinstance(value, dict) and shape.nests:
            value = _item(task, value, origin)
        elif name in shape.list_fields:
            if not isinstance(value, list) or not all(isinstance(part, str) for part in value):
                raise InputError(f"{origin}: {name} must be a list of strings. Correct it.")
        elif not isinstance(value, str) or not (value or name in shape.optional_fields):
            raise InputError(f"{origin}: an item has no {name}. Each needs {', '.join(shape.item_fields)}.")
        checked[name] = _label(task, value, origin) if name == shape.label_field else value
    if shape.label_field == "type" and "start_idx" in item:
        checked["start_idx"] = item["start_idx"]
    return shape.complete(checked)


def _label(task: Task, written: str, origin: str) -> str:
    if (label := task.label_for(written.strip())) is None:
        raise InputError(
            f"{origin}: {written[:40]!r} is not a label of {task.name}. {suggest(written, task.offered_labels)}"
        )
    return label
