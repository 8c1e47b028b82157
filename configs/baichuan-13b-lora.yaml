# The paper's best pairing: LoRA on Baichuan-13B. The paper's own settings are not published, so these follow the
# organisers' LoRA baseline (64 rows a step, rank 8, dropout 0.1, a rate of 2e-4, 3,000 steps). Not run on these weights.
#   promptcblue convert baichuan-inc/Baichuan-13B-Chat --out models/baichuan-13b-chat
#   accelerate launch train/sft.py --config configs/baichuan-13b-lora.yaml --train train.json --dev dev.json
model: models/baichuan-13b-chat
method: lora
rank: 8
alpha: 32
dropout: 0.1
rows_per_step: 64
learning_rate: 2e-4
max_steps: 3000
eval_every: 500
