# The paper's comparison of five methods on one model. Its settings are not published, so these follow the organisers'
# baselines, with each method's own learning rate. Not run on these weights.
#   promptcblue convert baichuan-inc/Baichuan-13B-Chat --out models/baichuan-13b-chat
#   promptcblue experiment configs/experiments/methods.yaml --train train.json --test dev.json \
#       --launcher 'accelerate launch --multi_gpu'
models: [models/baichuan-13b-chat]
methods: [lora, adalora, adapter, p-tuning, p-tuning-v2]
seeds: [0, 1, 2]
shots: [0, 5]
training:
  rows_per_step: 64
  max_steps: 3000
  overlong: trim
generation:
  constrain: false  # As in the paper.
  overlong: trim
