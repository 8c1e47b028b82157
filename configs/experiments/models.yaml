# Models under LoRA, as in the paper, with current ones added. Not run on these weights.
# Make the folders with `promptcblue convert`, and name the rows with --train and --test.
models:
  - models/baichuan-13b-chat
  - models/chatglm2-6b
  - Qwen/Qwen2.5-7B-Instruct
  - Qwen/Qwen3-8B
methods: [lora]
shots: [0, 5]
training:
  rank: 8
  dropout: 0.1
  rows_per_step: 64
  max_steps: 3000
  overlong: trim
generation:
  constrain: false  # As in the paper.
  overlong: trim
