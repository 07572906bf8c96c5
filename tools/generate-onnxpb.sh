#!/usr/bin/env bash
# Regenerates internal/onnxpb from the schema in the onnx wheel. Needs pip, unzip and protoc.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pip download --quiet --no-deps --dest "$work" onnx==1.24.0
GOBIN=$work go install google.golang.org/protobuf/cmd/protoc-gen-go

# The stock package name is already registered by onnx-go, and a second registration panics at start.
unzip -p "$work"/onnx-*.whl onnx/onnx-ml.proto |
	sed -e 's://.*$::' -e 's/^package onnx;/package onnxtrain.onnx;/' -e '/optimize_for/d' >"$work/onnxtrain_onnx.proto"
PATH=$work:$PATH protoc --proto_path="$work" --go_out="$work" --go_opt=paths=source_relative \
	--go_opt=Monnxtrain_onnx.proto=github.com/onnxtrain/onnxtrain/internal/onnxpb onnxtrain_onnx.proto
mv "$work/onnxtrain_onnx.pb.go" internal/onnxpb/onnx.pb.go
