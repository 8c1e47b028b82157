"""Two real processes on the CPU against one."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from promptcblue.cli import main
from promptcblue.modeling.methods import METHODS
from promptcblue.runs import ADAPTER, read_run
from tests.support import FEW_ROWS, ROOT, read_json, read_lines, run_python, write_rows
from tests.tiny import save_model

# Uneven on purpose: the second step has one row, the processes make different numbers of passes, and of the three
# dev rows one process answers two.
FLAGS = (
    "--train rows.jsonl --dev dev.jsonl --rows-per-step 4 --max-steps 4 --micro-batch-tokens 100 --eval-every 2 "
    "--virtual-tokens 4 --learning-rate 1e-3 --dtype float32"
)
CASES = {
    "ddp": [(method, "llama") for method in METHODS],
    "zero2": [("lora", "llama"), ("adalora", "llama")],
    "zero3": [
        *((method, "llama") for method in METHODS),
        ("adalora", "qwen2"),
        ("lora", "t5"),
        ("p-tuning-v2", "bloom"),
    ],
    "zero3-offload": [("lora", "llama"), ("adalora", "llama")],
}


def launch(setup, commands, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if setup == "ddp":
        launcher = ["torch.distributed.run", "--nproc-per-node", 2, "--master-port", port]
    else:
        config = read_json(ROOT / f"ds_configs/{setup}.json")
        # Else every weight of a tiny model would stay whole, and hide a save that writes shards.
        config["zero_optimization"]["stage3_param_persistence_threshold"] = 0
        (folder / "zero.json").write_text(json.dumps(config))
        launcher = ["accelerate.commands.launch", "--use_deepspeed", "--deepspeed_config_file", "zero.json"]
        launcher += ["--num_processes", 2, "--main_process_port", port]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # DeepSpeed looks for ninja.
    worker = Path(__file__).with_name("distributed_worker.py")
    run_python("-m", *launcher, worker, json.dumps(commands), cwd=folder, env=os.environ | {"PATH": path}, timeout=900)


@pytest.mark.parametrize("setup", CASES)
def test_two_processes_stopped_and_resumed_give_the_weights_of_one(tmp_path, monkeypatch, setup):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "rows.jsonl", FEW_ROWS)
    write_rows(tmp_path / "dev.jsonl", FEW_ROWS[1:4])
    commands = []
    for method, family in CASES[setup]:
        command = ["train", "--model", str(save_model(tmp_path / family, family)), "--method", method, *FLAGS.split()]
        command += ["--gradient-checkpointing", str(family == "llama"), "--out"]
        command[1:1] = ["--compile", str((method, family) == ("lora", "llama"))]
        assert main([*command, f"one-{method}-{family}"]) == 0
        commands += [["stop-at", "2", *command, f"two-{method}-{family}"], [*command, f"two-{method}-{family}"]]
    launch(setup, commands, tmp_path)
    for method, family in CASES[setup]:
        one, two = (tmp_path / f"{count}-{method}-{family}" for count in ("one", "two"))
        assert read_run(two).results["processes"] == 2
        assert read_run(two).results["zero_stage"] == (0 if setup == "ddp" else int(setup[4]))
        for alone, together in zip(read_lines(one / "metrics.jsonl"), read_lines(two / "metrics.jsonl"), strict=True):
            assert together.pop("dev_scores", None) == alone.pop("dev_scores", None)
            assert together == pytest.approx(alone, rel=1e-3), (method, family)
        torch.testing.assert_close(load_file(two / ADAPTER), load_file(one / ADAPTER), atol=1e-4, rtol=0)


@pytest.mark.parametrize("setup", ["zero2", "zero3"])
def test_every_method_learns_under_deepspeed_in_bfloat16(tiny_model, tmp_path, setup):
    write_rows(tmp_path / "rows.jsonl", FEW_ROWS)
    command = ["train", "--model", str(tiny_model), "--train", "rows.jsonl", "--max-steps", "5", "--dtype", "bfloat16"]
    launch(setup, [[*command, "--method", method, "--out", method] for method in METHODS], tmp_path)
    for method in METHODS:
        first, *_, last = read_lines(tmp_path / method / "metrics.jsonl")
        assert last["loss"] < first["loss"], method
        assert {tensor.dtype for tensor in load_file(tmp_path / method / ADAPTER).values()} == {torch.float32}


def test_generation_splits_over_processes(tiny_run, tmp_path):
    launch("ddp", [["generate", "--run", str(tiny_run)]], tmp_path)
    assert [line["prediction"] for line in read_lines(tmp_path / "predictions.jsonl")] == [
        r["target"] for r in FEW_ROWS
    ]
    assert not list(tmp_path.glob("*.partial"))
