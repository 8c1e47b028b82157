# A 13B model on one 24 GB card. `--dry-run` estimates the memory; it has not been measured on a GPU.
#   pip install '.[train,quant]'
#   promptcblue train --config configs/13b-qlora-24gb.yaml --train train.json --dev dev.json
model: hfl/chinese-alpaca-2-13b
method: lora
quantize: nf4
gradient_checkpointing: true
micro_batch_tokens: 2048
rows_per_step: 32
