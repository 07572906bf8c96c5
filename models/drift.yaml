# Follows 5,391 handwritten digits that turn steadily from upright to upside down.
# Run it with "trainer stream models/drift.yaml". Each digit is predicted, scored, then learned from.
version: 1
model:
  path: digits_mlp.onnx
loss:
  kind: cross_entropy
data:
  train: digits_drift.csv.gz
  target: label
optimizer:
  name: vekf # needs no learning rate
stream:
  window: 500
  report_every: 100
run:
  dir: ../runs/drift
