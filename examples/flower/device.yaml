# Every device has this config, the same untrained model, and rows of its own.
version: 1
model:
  path: digits_mlp.onnx
loss:
  kind: cross_entropy
data:
  train: rows.csv
  target: label
  validation_split: 0
optimizer:
  name: alise
  learning_rate: 0.003
run:
  dir: run
