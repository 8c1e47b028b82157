"""`python -m promptcblue.score`, the same as `promptcblue score`."""

from promptcblue.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("score"))
