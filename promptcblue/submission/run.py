"""One submission, from its predictions to its file."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

from promptcblue.errors import InputError
from promptcblue.files.writing import check_output, write_keeping_earlier
from promptcblue.scoring.entries import AnswerFile
from promptcblue.settings import SubmitSettings
from promptcblue.submission.exam_leaderboard import exam_answers
from promptcblue.submission.native_leaderboard import native_files
from promptcblue.submission.prompt_leaderboard import prompt_files
from promptcblue.tasks.suites import HOME, read_suite
from promptcblue.terminal import say


def submit(settings: SubmitSettings) -> Path:
    """Check that the predictions are complete, then write the file and return its path.

    Raises:
        InputError: Answers are missing, or the rows cannot give this kind of submission.
    """
    answers = AnswerFile.read(settings.predictions)
    if not answers.rows:
        raise InputError(f"{answers.path} is a structured file. Submit the rows that `promptcblue generate` wrote.")
    out = settings.out or Path("submission.json" if settings.format == "cmb" else "submission.zip")
    check_output(out, settings.predictions, settings.test)
    answers = _own_rows(answers, settings.format)
    if settings.format == "cmb":
        content, holding = exam_answers(answers).encode(), f"{len(answers.rows):,} answers"
    else:
        is_native = settings.format == "cblue"
        files = (
            native_files(answers, settings.span_ends)
            if is_native
            else prompt_files(answers, settings.test, settings.partial)
        )
        content, holding = _zipped(files), ", ".join(files)
    write_keeping_earlier(out, content)
    say(f"Wrote {out}: {holding}.")
    return out


def _own_rows(answers: AnswerFile, leaderboard: str) -> AnswerFile:
    suite = read_suite("cmb-exam" if leaderboard == "cmb" else HOME)[0]
    rows = [row for row in answers.rows if row.task.suite is suite]
    if not rows:
        raise InputError(f"{answers.path} has no task of the leaderboard {leaderboard}. Check --format, and the file.")
    if others := sorted({row.task.name for row in answers.rows if row.task.suite is not suite}):
        say(f"Left out {', '.join(others)}, which this leaderboard does not have.")
    return replace(answers, rows=rows)


def _zipped(files: dict[str, str]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)  # Undated, so that the same predictions give the same bytes.
            member.external_attr = 0o644 << 16
            archive.writestr(member, text.encode(errors="backslashreplace"), zipfile.ZIP_DEFLATED)
    return content.getvalue()
