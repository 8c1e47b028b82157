# Two machines of eight GPUs. Not run on GPUs. The rows and `out` must be on a disk that both share.
# Run this on each, with --machine_rank 0 on the first and 1 on the second:
#   accelerate launch --num_machines 2 --num_processes 16 --machine_rank 0 --main_process_ip FIRST_MACHINE \
#       --main_process_port 29500 --use_deepspeed --deepspeed_multinode_launcher standard \
#       --deepspeed_config_file ds_configs/zero2.json \
#       train/sft.py --config configs/13b-two-nodes.yaml --train train.json --dev dev.json
# ZeRO-2 sends only the adapter's gradients between the machines, and needs cards that hold the model.
model: hfl/chinese-alpaca-2-13b
method: lora
rows_per_step: 128  # Eight rows for each process.
out: runs/two-nodes
