# All five methods on a small model, which finishes on two cores. Without --train and --test it uses the samples.
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
methods: [lora, adalora, adapter, p-tuning, p-tuning-v2]
rows_per_task: [320]
shots: [0, 3]
training:
  epochs: 1
  rows_per_step: 8
generation:
  max_new_tokens: 256
