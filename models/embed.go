// Package models holds two small untrained digit classifiers and the data to train them on, for examples and first runs.
package models

import "embed"

// Files holds digits_cnn.onnx, digits_mlp.onnx, digits.csv, the drifting stream with its config, and
// README.md, which describes them and credits the data's authors.
//
//go:embed digits_cnn.onnx digits_mlp.onnx digits.csv digits_drift.csv.gz drift.yaml README.md
var Files embed.FS
