package main

import "slices"

// The contenders. Those in peerNames can be left out with -peers.
const (
	ours         = "alise"
	oursBFloat16 = "bfloat16"
	oursAdamW    = "adamw"
	oursEKF      = "vekf"
	oursCommand  = "trainer"
	copyWhole    = "whole"
	copyPieces   = "pieces"
	peak         = "peak"

	eager        = "eager"
	tunedMalloc  = "malloc"
	channelsLast = "channels_last"
	compiled     = "compile"
	autocast     = "autocast"
	ortTraining  = "ort"
	goMLX        = "gomlx"
)

var (
	peerNames = []string{eager, tunedMalloc, channelsLast, compiled, autocast, ortTraining, goMLX}
	pyTorches = []string{eager, tunedMalloc, channelsLast, compiled, autocast}
)

// kind says what a row measures, and so which table shows it.
type kind int

const (
	stepTime kind = iota
	startUp
	bandwidth
	modelSize
	lowPrecision
)

type row struct {
	name, title string
	kind        kind
	// workload is a key of WORKLOADS in python/workloads.py. Without one, the optimizer runs alone.
	workload string
	// contenders starts with the one that the others are compared to.
	contenders []string
}

var (
	dense         = []string{ours, eager, tunedMalloc, compiled, ortTraining, goMLX}
	convolutional = append(slices.Clone(dense), channelsLast)
	optimizers    = []string{ours, oursAdamW, oursEKF, eager}
)

// gigaflops counts the arithmetic that a workload's matrix products need in a step. A layer of these
// transformers has 3.62 in its weights' products and 0.20 in attention's. Their gradients take twice as
// much, less the 0.91 that would give the gradient of a lone layer's input.
var gigaflops = map[string]float64{"transformer": 10.57, "minilm": 68.85}

var rows = []row{
	{"tiny", "MLP 8-32-2, batch 1", stepTime, "tiny", dense},
	{"command", "The same through `trainer train`", stepTime, "tiny", []string{oursCommand, eager}},
	{"mlp", "MLP 784-512-512-10, batch 32", stepTime, "mlp", dense},
	{"transformer", "Transformer layer, 8x128x384", stepTime, "transformer", append(slices.Clone(dense), peak)},
	{"minilm", "MiniLM-L6, every weight, 8x128", stepTime, "minilm", []string{ours, eager, tunedMalloc, compiled, peak}},
	{"bfloat16", "Transformer layer, 8x128x384", lowPrecision, "transformer", []string{oursBFloat16, ours, autocast}},
	{"cnn", "Two-convolution CNN, 28x28, batch 64", stepTime, "cnn", convolutional},
	{"resnet18", "ResNet-18, 224x224, batch 8", stepTime, "resnet18", convolutional},
	{"mobilenetv2", "MobileNetV2, 224x224, batch 8", stepTime, "mobilenetv2", convolutional},
	{"update", "ALiSE update alone, 10M weights", stepTime, "", []string{ours, eager}},
	{"ekf", "EKF update alone, 10M weights", bandwidth, "", []string{oursEKF, copyWhole, copyPieces}},
	{"start", "MLP 784-512-512-10", startUp, "mlp", []string{ours, eager, ortTraining, goMLX}},
	{"0.1M", "0.1M weights", modelSize, "0.1M", optimizers},
	{"1M", "1M weights", modelSize, "1M", optimizers},
	{"10M", "10M weights", modelSize, "10M", optimizers},
}

// lossTolerance is how far the contenders' first losses may differ.
func (r row) lossTolerance() float64 {
	if r.kind == lowPrecision {
		return 0.03
	}
	return 1e-4
}

func rowNames() []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}
