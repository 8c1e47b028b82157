"""Finding a table's header, and giving its columns their standard names."""

import contextlib
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptcblue.errors import InputError, suggest
from promptcblue.files.reading import read_json_objects, read_text
from promptcblue.sources.example import Notes
from promptcblue.sources.sheets import WORKBOOKS, cell_text, delimited_rows, read_workbook
from promptcblue.tasks import Task

_USUAL_NAMES = {
    "text": "text text1 query query1 sentence 文本 文本1 句子 句子1 原文 内容 问题 问题1 对话",
    "text2": "text2 query2 title passage 文本2 句子2 问题2 标题",
    "answer": "answer label target entities 答案 标签 标注 类别",
    "document": "document dialogue_id source_id patient_id 文档 病历号 患者编号 对话编号",
    "split": "split 划分",
    "findings": "findings 临床发现",
    "candidates": "candidates 候选",
    "entity": "entity mention 实体",
    "type": "type 类型 实体类型",
    "attr": "attr 状态 阴阳性",
    "subject": "subject 头实体",
    "predicate": "predicate relation 关系",
    "object": "object 尾实体",
    "sample_id": "sample_id sampleid id 编号",
    "fluency": "fluency 流畅性",
    "relevance": "relevance 相关性",
    "completeness": "completeness 完整性",
    "proficiency": "proficiency 专业性",
}
_HEADER_WITHIN = 30

Header = list[tuple[str, str | None]]
"""Each column's own name, and its standard one if it is used."""
Cells = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class TableRow:
    origin: str
    sheet: str
    number: str
    """Names the row within its file."""
    cells: dict[str, Any]
    """By standard name. Every column of the table is present."""
    unused: dict[str, Any]

    @classmethod
    def of(cls, origin: str, sheet: str, line: int, header: Header, cells: list[Any]) -> "TableRow":
        values = dict(enumerate(cells))
        used = {field: values.get(index, "") for index, (_, field) in enumerate(header) if field}
        unused = {name: values.get(index, "") for index, (name, field) in enumerate(header) if name and not field}
        return cls(origin, sheet, f"{sheet}:{line}" if sheet else str(line), used, unused)


class Columns:
    """The columns that a table may have, and what it may call them. The first needed one marks its header."""

    def __init__(self, fields: list[str], needed: list[str], mapping: dict[str, str]) -> None:
        if unknown := mapping.keys() - set(fields):
            raise InputError(f"--columns: there is no field {min(unknown)}. {suggest(min(unknown), fields)}")
        self._key, self._needed = needed[0], list(dict.fromkeys([*needed, *mapping]))
        self._mapping = mapping
        usual = {
            name: field for field in fields if field not in mapping for name in _USUAL_NAMES.get(field, field).split()
        }
        self._field_of = {_fold(name): field for name, field in (usual | {v: k for k, v in mapping.items()}).items()}

    @classmethod
    def of(cls, task: Task, mapping: dict[str, str]) -> "Columns":
        fields = [
            *task.inputs,
            "answer",
            "document",
            "split",
            *task.shape.columns,
            *["candidates"] * task.has_candidates,
        ]
        return cls(fields, ["text", *(slot for slot in task.inputs if slot != "findings")], mapping)

    def read(self, path: Path, notes: Notes) -> Iterator[TableRow]:
        """The rows below the header, on every sheet that has one."""
        if path.suffix.lower() in WORKBOOKS:
            sheets = dict(read_workbook(path))
            usable = [name for name, rows in sheets.items() if self._find_header(enumerate(rows))]
            for name in sheets:
                if name in usable or (not usable and sheets[name]):
                    yield from self._below_header(enumerate(sheets[name], start=1), f"{path}[{name}]", name, notes)
                elif sheets[name]:
                    notes.skip(f"{path}[{name}]", f"this sheet has no {self._key} column")
        elif path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
            yield from self._objects(path, notes)
        else:
            yield from self._delimited(path, notes)

    def _delimited(self, path: Path, notes: Notes) -> Iterator[TableRow]:
        text = read_text(path)
        delimiters = "\t,;|，" if path.suffix.lower() != ".csv" else ",\t;|，"
        headers = {mark: self._find_header(delimited_rows(text, mark, str(path))) for mark in delimiters}
        best = max(headers, key=lambda mark: len(set(headers[mark]) - {None}))
        # In a list of texts, a later line may happen to read like a header.
        opens_with_header = self._find_header(itertools.islice(delimited_rows(text.lstrip(), best, ""), 1))
        if (
            path.suffix.lower() == ".txt"
            and self._key == "text"
            and not (opens_with_header or "\t" in text or self._mapping)
        ):
            lines = ((number, line.strip()) for number, line in enumerate(text.splitlines(), start=1))
            yield from (TableRow.of(f"{path}:{n}", "", n, [("", "text")], [line]) for n, line in lines if line)
        else:
            yield from self._below_header(delimited_rows(text, best, str(path)), str(path), "", notes)

    def _objects(self, path: Path, notes: Notes) -> Iterator[TableRow]:
        objects = list(read_json_objects(path))
        names = list(dict.fromkeys(name for _, fields in objects for name in fields))
        header = self._checked_header(names, str(path), notes)
        for number, (line, fields) in enumerate(objects, start=1):
            values = ("" if (value := fields.get(name)) is None else value for name in names)
            cells = [value if isinstance(value, list | dict) else cell_text(value) for value in values]
            yield TableRow.of(f"{path}:{line}", "", number, header, cells)

    def _find_header(self, rows: Cells) -> list[str | None]:
        with contextlib.suppress(InputError):  # A wrong delimiter can make quotes look broken.
            for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                if self._key in (fields := self._fields(cells)):
                    return fields
        return []

    def _below_header(self, rows: Cells, where: str, sheet: str, notes: Notes) -> Iterator[TableRow]:
        filled = ((line, cells) for line, cells in rows if any(cells))
        above = []
        for _, names in itertools.islice(filled, _HEADER_WITHIN):
            above.append(names)
            if self._key in self._fields(names):
                break
        else:
            names = max(above, key=lambda cells: sum(map(bool, cells)), default=[])
        header = self._checked_header(names, where, notes)
        for line, cells in filled:
            if any(cells[len(header) :]):
                raise InputError(
                    f"{where}:{line}: this row has more cells than the header. Quote a cell that holds the separator."
                )
            if cells != names:  # Tables pasted together repeat their header.
                yield TableRow.of(f"{where}:{line}", sheet, line, header, cells)

    def _checked_header(self, names: list[str], where: str, notes: Notes) -> Header:
        fields = self._fields(names)
        found = ", ".join(name[:30] for name in names if name) or "none"
        for field in self._needed:
            if field not in fields:
                raise InputError(
                    f"{where}: no column {self._mapping.get(field, field)!r}; the columns seem to be: {found}. "
                    f"Add a header row, or say which it is with --columns {field}=NAME."
                )
        if twice := next((field for field in fields if field and fields.count(field) > 1), None):
            raise InputError(f"{where}: two columns could be {twice!r}, among: {found}. Use --columns {twice}=NAME.")
        if unused := [name for name, field in zip(names, fields, strict=True) if name and not field]:
            notes.remark(where, f"columns not used: {', '.join(unused)} (--columns FIELD=NAME takes one in)")
        return list(zip(names, fields, strict=True))

    def _fields(self, names: list[str]) -> list[str | None]:
        return [self._field_of.get(_fold(name)) for name in names]


def _fold(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().strip("\ufeff*: ").split())
