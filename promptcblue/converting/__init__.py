"""Baichuan 1/2 and ChatGLM2/3 checkpoints, rewritten so that they load without their own code."""

from promptcblue.errors import naming_missing_extras

with naming_missing_extras():
    from promptcblue.converting.run import convert

__all__ = ["convert"]
