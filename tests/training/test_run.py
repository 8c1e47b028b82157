import hashlib
from dataclasses import fields

import pytest
import torch
from safetensors.torch import load_file

from promptcblue.errors import DivergedError, InputError
from promptcblue.runs import ADAPTER, read_run
from promptcblue.settings import TrainSettings
from promptcblue.training import train
from tests.support import FEW_ROWS, ROOT, read_json, row, run_python, write_rows

LONG_ROW = row("MedDG", "多喝水。", "请回复。\n" + "患者：还是不舒服\n" * 20 + "答：")


@pytest.fixture
def quick_train(tiny_model, tmp_path):
    def quick_train(rows=FEW_ROWS, out="run", **options):
        data = write_rows(tmp_path / "rows.jsonl", rows)
        options = {"max_steps": 2, "dtype": "float32", **options}
        return train(TrainSettings(model=str(tiny_model), train=data, out=tmp_path / out, **options))

    return quick_train


def test_the_run_folder_records_everything(tiny_run, tiny_model):
    assert {file.name for file in tiny_run.iterdir()} == {"adapter_config.json", ADAPTER, "run.json"}
    record = read_json(tiny_run / "run.json")
    assert (record["format_version"], record["base_model"]) == (1, str(tiny_model))
    assert record["settings"].keys() == {field.name for field in fields(TrainSettings)}
    assert (
        record["data"]["train"]["sha256"] == hashlib.sha256((tiny_run.parent / "rows.jsonl").read_bytes()).hexdigest()
    )
    assert record["versions"]["torch"] == torch.__version__
    assert record["results"]["dev_loss"] < record["results"]["losses"][0] / 20


def test_the_seed_decides_the_adapter(quick_train):
    runs = [quick_train(out=out, seed=seed, dropout=0.1) for out, seed in (("a", 1), ("b", 1), ("c", 2))]
    first, same, other = ((run / ADAPTER).read_bytes() for run in runs)
    assert first == same != other


def test_an_existing_run_is_never_overwritten(quick_train):
    adapter = quick_train() / ADAPTER
    before = adapter.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        quick_train(seed=1)
    assert adapter.read_bytes() == before


def test_overlong_rows_are_named_with_the_options_and_handled_only_on_request(quick_train, tmp_path):
    rows = [*FEW_ROWS, LONG_ROW]
    with pytest.raises(InputError, match=r"(?s)rows.jsonl:6: \d+ tokens.*--overlong trim.*--overlong skip"):
        quick_train(rows, max_length=150)
    assert not (tmp_path / "run").exists()
    skipped = read_run(quick_train(rows, "skip", max_length=150, overlong="skip")).data["train"]
    assert (skipped["rows"], len(skipped["skipped"])) == (5, 1)
    trimmed = read_run(quick_train([LONG_ROW], "trim", max_length=150, overlong="trim"))
    assert trimmed.data["train"]["tokens"] <= 150
    assert trimmed.longest_answers == {"MedDG": len("多喝水。".encode()) + 1}


def test_an_answer_is_never_cut_to_fit(quick_train):
    with pytest.raises(InputError, match="even when trimmed"):
        quick_train([row("MedDG", "好" * 100)], max_length=150, overlong="trim")


@pytest.mark.parametrize("steps", [1, 5])
def test_a_diverged_run_leaves_nothing(quick_train, tmp_path, steps):
    with pytest.raises(DivergedError):
        quick_train(learning_rate=1e37, max_steps=steps)
    assert not (tmp_path / "run").exists()


def test_two_processes_give_the_weights_of_one(quick_train, tiny_model, tmp_path):
    # The second step has one row, which leaves a process idle.
    alone = quick_train(rows_per_step=4, max_steps=3, micro_batch_tokens=100, dev=tmp_path / "rows.jsonl")
    flags = "--train rows.jsonl --dev rows.jsonl --out two --rows-per-step 4 --max-steps 3 --micro-batch-tokens 100"
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    script = [ROOT / "train/sft.py", "--model", tiny_model, "--dtype", "float32", *flags.split()]
    run_python(*launch, *script, cwd=tmp_path)
    one, two = read_run(alone).results, read_run(tmp_path / "two").results
    assert two["processes"] == 2
    assert [*two["losses"], two["dev_loss"]] == pytest.approx([*one["losses"], one["dev_loss"]], rel=1e-5)
    torch.testing.assert_close(load_file(tmp_path / "two" / ADAPTER), load_file(alone / ADAPTER), atol=2e-5, rtol=0)
