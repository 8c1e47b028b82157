"""`python -m promptcblue`, the same as `promptcblue`."""

from promptcblue.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
