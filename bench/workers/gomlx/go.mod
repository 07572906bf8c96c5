module github.com/onnxtrain/onnxtrain/bench/workers/gomlx

go 1.27

require (
	github.com/gomlx/compute-onnx v0.1.46
	github.com/gomlx/gomlx v0.28.52
	github.com/gomlx/onnx-gomlx v0.5.37
	github.com/onnxtrain/onnxtrain v0.0.0
	github.com/onnxtrain/onnxtrain/bench v0.0.0
)

require (
	github.com/go-logr/logr v1.4.3 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/gomlx/compute v0.1.45 // indirect
	github.com/gomlx/exceptions v0.0.3 // indirect
	github.com/google/flatbuffers v26.12.11+incompatible // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/pkg/errors v0.9.1 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	golang.org/x/exp v0.0.0-20260908205506-85c1c2202aba // indirect
	golang.org/x/sys v0.51.0 // indirect
	gonum.org/v1/gonum v0.18.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
	k8s.io/klog/v2 v2.140.0 // indirect
)

replace (
	github.com/onnxtrain/onnxtrain => ../../../
	github.com/onnxtrain/onnxtrain/bench => ../../
)
