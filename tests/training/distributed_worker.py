"""Runs several `promptcblue` commands in one launch, as starting the processes takes longer than the work.

A command may start with `stop-at N`, which sends this process a SIGTERM in step N if it is the last one.
"""

import json
import os
import signal
import sys

from promptcblue.cli import main
from promptcblue.training.trainer import Trainer

step = Trainer.step


def stopping_at(last):
    def stopping_step(self, number, rows):
        if number == last and os.environ["RANK"] == "1":
            signal.raise_signal(signal.SIGTERM)
        if self.accelerator.state.deepspeed_plugin and self.accelerator.state.deepspeed_plugin.zero_stage == 3:
            assert all(hasattr(weight, "ds_tensor") for weight in self.method.parameters())
        return step(self, number, rows)

    return stopping_step


for command in json.loads(sys.argv[1]):
    last = int(command[1]) if command[0] == "stop-at" else None
    Trainer.step = stopping_at(last)
    assert main(command[2:] if last else command) == bool(last), command
