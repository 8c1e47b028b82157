"""The cells of workbooks and of delimited text files, as strings."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from promptcblue.errors import InputError
from promptcblue.files import limits
from promptcblue.files.archives import open_zip
from promptcblue.files.reading import Readable, read_bytes
from promptcblue.terminal import say

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FILLED_CELL = re.compile(rb'\br="([A-Z]{1,9})(\d{1,12})"[^<>]{0,200}(?<!/)>')
_ERROR_CELL = re.compile(rb'\br="([A-Z]{1,9}\d{1,12})"[^<>]{0,200} t="e"')


def read_workbook(file: Readable) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sheet's name and rows, from its first row on, so that row numbers are those that the user sees."""
    content = read_bytes(file)
    if content.startswith(b"PK"):
        _check_sheets(file)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name, about in zip(workbook.sheet_names, workbook.sheets_metadata, strict=True):
            if about.visible != SheetVisibleEnum.Visible:
                say(f"Left out the hidden sheet {file}[{name}]. Unhide it to have it read.")
                continue
            has_merges = not file.name.lower().endswith(".ods")
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
            rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            # A cell that is merged down several rows belongs to each of them.
            for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                for row in rows[top + 1 : bottom + 1]:
                    row[column : column + 1] = rows[top][column : column + 1]
            yield name, rows
    except CalamineError as error:
        raise InputError(
            f"{file}: this is not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _check_sheets(file: Readable) -> None:
    """A sheet is loaded as one rectangle, so a stray cell in its far corner would end the process."""
    sheets = open_zip(file) / "xl/worksheets/"
    for sheet in (each for each in sheets.iterdir() if each.is_file()) if sheets.exists() else ():
        places = _FILLED_CELL.findall(content := read_bytes(sheet))
        if errors := _ERROR_CELL.findall(content):
            say(f"{file}: {len(errors):,} cells, such as {errors[0].decode()}, show an error and are read as empty.")
        letters = max({column for column, _ in places}, key=lambda name: (len(name), name), default=b"").decode()
        columns = sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
        if columns * (rows := max((int(row) for _, row in places), default=0)) > limits.SHEET_CELLS:
            raise InputError(
                f"{file}: a sheet reaches to column {letters} and row {rows:,}, past the limit of "
                f"{limits.SHEET_CELLS:,} cells. Delete any stray cells there, or save the table as CSV."
            )


def cell_text(cell: Any) -> str:
    """A workbook stores the label 1 as the number 1.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def delimited_rows(text: str, delimiter: str, origin: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{origin}:{line}: a cell is past the limit of {csv.field_size_limit():,} characters. "
                "Close its quotes, or save the table as JSON Lines."
            ) from error
        raise InputError(
            f'{origin}:{line}: this row cannot be split into cells ({error}). A cell that starts with " must end '
            'with one, and a " inside it is written twice.'
        ) from error
