# Fine-tuning on a handful of examples per task. Not run on these weights.
#   promptcblue build CBLUE.zip --shots 16 --dev-cap 100 --out data
#   promptcblue train --config configs/few-shot.yaml --train data/train.jsonl --dev data/dev.jsonl
model: Qwen/Qwen2.5-7B-Instruct
method: lora
rank: 8
dropout: 0.1
rows_per_step: 8  # Small steps, so that there are enough of them.
epochs: 10  # So few rows overfit early; the epoch with the best dev score is kept.
