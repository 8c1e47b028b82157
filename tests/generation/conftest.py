import pytest

from promptcblue.generation import generate
from promptcblue.settings import GenerateSettings
from tests.support import read_lines, write_rows


@pytest.fixture
def ask(server, tmp_path):
    """Generates through the fake server."""

    def ask(rows, **options):
        options = {"endpoint": server.url, "model": "m", "out": tmp_path / "p.jsonl", "retries": 0, **options}
        return read_lines(generate(GenerateSettings(data=write_rows(tmp_path / "rows.jsonl", rows), **options)))

    return ask
