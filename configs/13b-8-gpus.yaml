# A 13B model sharded over eight GPUs. Not run on GPUs.
#   accelerate launch --num_processes 8 --use_deepspeed --deepspeed_config_file ds_configs/zero3.json \
#       train/sft.py --config configs/13b-8-gpus.yaml --train train.json --dev dev.json
# With 80 GB cards each holds the whole model, and `accelerate launch --multi_gpu` alone communicates less.
model: hfl/chinese-alpaca-2-13b
method: lora
rows_per_step: 64
