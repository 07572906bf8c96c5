# Trains a small CNN, exported from PyTorch, on 1,797 handwritten digits.
# Run it with "trainer train". docs/config.md describes every key.
version: 1
model:
  path: models/digits_cnn.onnx
loss:
  kind: cross_entropy
data:
  train: models/digits.csv
  target: label
  validation_split: 0.2
  batch_size: 32
optimizer:
  name: alise # learns its own rate; also vekf, adamw, sgd, multiscale
run:
  dir: runs/digits
  epochs: 20
  seed: 1
