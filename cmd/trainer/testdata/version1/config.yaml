version: 1
model: {path: model.onnx}
loss: {kind: bce_with_logits}
data: {train: data.csv, target: ripe, batch_size: 4, standardize: true, validation_split: 0.2}
optimizer: {name: alise, learning_rate: 0.05}
run: {dir: trained, epochs: 3, seed: 1}
