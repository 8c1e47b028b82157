"""Instruction-tune and score Chinese LLMs on the PromptCBLUE medical NLP tasks."""

__version__ = "0.1.0"
