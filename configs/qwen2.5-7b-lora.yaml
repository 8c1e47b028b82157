# LoRA on a current Chinese model. Name your rows beside it:
#   accelerate launch train/sft.py --config configs/qwen2.5-7b-lora.yaml --train train.json --dev dev.json
# The step size, rank, rate and dropout follow the organisers' LoRA baseline. It has not been run on these weights.
model: Qwen/Qwen2.5-7B-Instruct
method: lora
rank: 8
alpha: 32
dropout: 0.1
rows_per_step: 64
learning_rate: 2e-4
epochs: 3
