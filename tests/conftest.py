import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real PromptCBLUE files, which may not be redistributed."""
    folder = os.environ.get("PROMPTCBLUE_REFERENCE_DATA")
    if not folder:
        pytest.skip("PROMPTCBLUE_REFERENCE_DATA does not name the folder of real data")
    return Path(folder).resolve() / "promptcblue"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random Llama with a byte tokenizer and a chat template."""
    from tests.tiny import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_run(tiny_model, tmp_path_factory):
    """A run that has learnt `FEW_ROWS` by heart, and has them as its dev rows too."""
    from promptcblue.settings import TrainSettings
    from promptcblue.training import train
    from tests.support import FEW_ROWS, write_rows

    folder = tmp_path_factory.mktemp("overfit")
    data = write_rows(folder / "rows.jsonl", FEW_ROWS)
    options = {"max_steps": 150, "learning_rate": 1e-2, "dtype": "float32"}
    return train(TrainSettings(model=str(tiny_model), train=data, dev=data, out=folder / "run", **options))


@pytest.fixture
def download(tmp_path):
    """A small CBLUE download of all 18 tasks."""
    from tests.native import write_download

    return write_download(tmp_path / "下载 CBLUE")
