# adalora on Baichuan-13B, with the steps of baichuan-13b-lora.yaml, which also says how to get the model.
# The method's settings are our own. Not run on these weights.
model: models/baichuan-13b-chat
method: adalora
rank: 12  # Pruned to a mean of 8, the size of the LoRA recipe.
target_rank: 8
dropout: 0.1
rows_per_step: 64
max_steps: 3000
eval_every: 500
