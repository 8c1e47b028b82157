"""`python infer/generate.py`, the same as `promptcblue generate`."""

from promptcblue.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("generate"))
