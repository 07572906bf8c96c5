# LoRA on MiniLM, to tell six genres of the Brown corpus. README.md shows how to make the tables.
version: 1
model:
  path: hf://Xenova/all-MiniLM-L6-v2
  head: {outputs: 6}
  lora: {rank: 8, alpha: 16, patterns: ["*/query/*", "*/value/*"]}
data:
  train: runs/brown/train.csv
  validation: runs/brown/validation.csv
  text: text
  target: genre
  max_tokens: 48
  batch_size: 16
optimizer:
  name: alise
  learning_rate: 0.001
run:
  dir: runs/minilm-lora
  epochs: 1
