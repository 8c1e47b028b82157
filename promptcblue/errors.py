"""Failures that the user can mend. The command line prints them without a traceback."""

import contextlib
import difflib
import sys
from collections.abc import Iterable, Iterator, Sequence

_EXTRAS = {
    "train": "accelerate datasets filelock google huggingface_hub llguidance peft psutil pyarrow safetensors "
    "sentencepiece tokenizers torch transformers",
    "deepspeed": "deepspeed",
    "quant": "bitsandbytes",
    "wandb": "wandb",
    "modelscope": "modelscope",
}


class PromptCBLUEError(Exception):
    """A failure whose message says where, why and what to do."""


class InputError(PromptCBLUEError):
    """A file or a setting cannot be used as it is."""


class DivergedError(PromptCBLUEError):
    """The model's numbers stopped being finite."""


class StoppedError(PromptCBLUEError):
    """A signal stopped the work, and what was done is saved."""


class IncompleteError(PromptCBLUEError):
    """The output is written, but some of its rows or cells are missing."""


class MissingExtraError(PromptCBLUEError, ModuleNotFoundError):
    """A part is used whose packages are not installed."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised so that drafts are removed as they are after Ctrl-C."""


@contextlib.contextmanager
def naming_missing_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        for extra, packages in _EXTRAS.items():
            if package in packages.split():
                python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
                message = f'This needs {package}. Install it with: {python} -m pip install "promptcblue[{extra}]"'
                raise MissingExtraError(message, name=error.name) from None
        raise


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them when none is near."""
    by_folded = {name.casefold(): name for name in known}
    folded = word[:100].casefold()
    longer = [name for name in by_folded if folded and name.startswith(f"{folded}-")]  # CMeEE is not CMeIE.
    if nearest := longer[:1] or difflib.get_close_matches(folded, by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]}?"
    return f"Use one of: {', '.join(by_folded.values())}."


def listing(lines: Sequence[str], limit: int = 10) -> str:
    """The first few lines, indented, and a count of the rest."""
    rest = [f"... and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return "".join(f"\n  {line}" for line in [*lines[:limit], *rest])
