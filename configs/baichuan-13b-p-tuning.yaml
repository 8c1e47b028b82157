# p-tuning on Baichuan-13B, with the steps of baichuan-13b-lora.yaml, which also says how to get the model.
# The method's settings are our own. Not run on these weights.
model: models/baichuan-13b-chat
method: p-tuning
virtual_tokens: 64
rows_per_step: 64
max_steps: 3000
eval_every: 500
