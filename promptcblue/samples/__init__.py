"""Model-written rows of every task, and the small model that the demo tunes on them."""

from pathlib import Path

TRAIN = Path(__file__).with_name("train.jsonl")
DEV = Path(__file__).with_name("dev.jsonl")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

RECIPE = {"model": MODEL, "epochs": 2, "rows_per_step": 6, "eval_every": 0}
LORA_RATE = {"learning_rate": 2e-3}
"""So few rows teach so small a model something only in small steps at a high rate."""
