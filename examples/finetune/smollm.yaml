# SmolLM2-135M in int4 learns to reply in JSON. README.md says how to build the model.
version: 1

model:
  path: runs/smollm-int4/model.onnx
  lora:
    rank: 8

loss:
  kind: next_token

data:
  train: replies.jsonl
  text: messages
  validation_split: 0.2
  batch_size: 2

optimizer:
  name: alise
  learning_rate: 0.0005

run:
  dir: runs/smollm
  epochs: 2
  seed: 1
