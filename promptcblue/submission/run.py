"""One submission, from its predictions to its zip."""

import io
import zipfile
from pathlib import Path

from promptcblue.errors import InputError
from promptcblue.files import check_output, write_keeping_earlier
from promptcblue.scoring.entries import AnswerFile
from promptcblue.settings import SubmitSettings
from promptcblue.submission.native_leaderboard import native_files
from promptcblue.submission.prompt_leaderboard import prompt_files
from promptcblue.terminal import say


def submit(settings: SubmitSettings) -> Path:
    """Check that the predictions are complete, then write the zip and return its path.

    Raises:
        InputError: Answers are missing, or the rows cannot give this kind of submission.
    """
    answers = AnswerFile.read(settings.predictions)
    if not answers.rows:
        raise InputError(f"{answers.path} is a structured file. Submit the rows that `promptcblue generate` wrote.")
    for source in filter(None, (settings.predictions, settings.test)):
        check_output(settings.out, source)
    if settings.format == "cblue":
        files = native_files(answers, settings.span_ends)
    else:
        files = prompt_files(answers, settings.test, settings.partial)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)  # Undated, so that the same predictions give the same bytes.
            member.external_attr = 0o644 << 16
            archive.writestr(member, text.encode(errors="backslashreplace"), zipfile.ZIP_DEFLATED)
    if earlier := write_keeping_earlier(settings.out, content.getvalue()):
        say(f"Moved the earlier {settings.out} to {earlier}.")
    say(f"Wrote {settings.out}: {', '.join(files)}.")
    return settings.out
