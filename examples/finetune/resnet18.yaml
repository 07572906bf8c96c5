# LoRA on ResNet-18 with no Go code. README.md shows how to make the model and the images.
version: 1
model:
  path: runs/resnet18.onnx
  head: {outputs: 10}
  batch_norm: training
  lora: {rank: 8, alpha: 16, patterns: ["layer*.conv?.weight"]}
loss:
  kind: cross_entropy
data:
  train: runs/digits
  validation_split: 0.2
  batch_size: 16
  image:
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
optimizer:
  name: alise
  learning_rate: 0.001
run:
  dir: runs/resnet18-lora
  epochs: 1
