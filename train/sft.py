"""`accelerate launch train/sft.py`, the same as `promptcblue train` on each process."""

from promptcblue.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("train"))
