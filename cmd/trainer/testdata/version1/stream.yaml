version: 1
model: {path: model.onnx}
loss: {kind: bce_with_logits}
data: {train: data.csv, target: ripe, standardize: true}
optimizer: {name: vekf}
stream: {replay: 8}
run: {dir: streamed, seed: 1}
