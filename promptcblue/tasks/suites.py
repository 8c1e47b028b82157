"""Suites: sets of tasks that are published together. Each has an overall of its own."""

import functools
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SUITES = ("promptcblue", "cblue", "cmb-exam", "cmb-clin", "cmedmrc", "blue")
"""Each has a TOML file in this folder. Tables show them in this order."""
HOME = SUITES[0]
"""Users' own tasks count with this one."""
OVERALL = "Overall"


@dataclass(frozen=True, eq=False)
class Suite:
    name: str
    title: str
    language: str = "zh"
    rescores: bool = False
    """Whether its entries only give other rules for another suite's tasks."""
    published: dict[str, float] = field(default_factory=dict)
    """A baseline's figure for each task, and for `Overall`."""
    human: dict[str, float] = field(default_factory=dict)
    about_published: str = ""
    """Whose figures these are, and on which split."""


@functools.cache
def read_suite(name: str) -> tuple[Suite, dict[str, dict[str, Any]]]:
    """A suite, and the entries of its tasks."""
    entries = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return Suite(name, **entries.pop("suite")), entries


def overall_name(suite: str, suites_shown: int) -> str:
    return OVERALL if suites_shown == 1 else f"{OVERALL}, {read_suite(suite)[0].title}"
