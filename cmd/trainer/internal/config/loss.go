package config

import "github.com/onnxtrain/onnxtrain/graph"

// Loss is [graph.Loss] with keys.
type Loss struct {
	Kind           graph.LossKind `key:"kind"`
	Output         string         `key:"output"`
	ClassAxis      *int           `key:"class_axis"`
	ClassWeights   []float32      `key:"class_weights" min:"0"`
	LabelSmoothing float64        `key:"label_smoothing" min:"0" max:"1"`
	IgnoreLabel    *int64         `key:"ignore_label"`
	Delta          float64        `key:"delta" min:"0"`
}

func defaultLoss() Loss { return Loss{Kind: graph.LossCrossEntropy, Delta: 1} }

func lossKinds() (names []string) {
	for _, kind := range graph.LossKinds() {
		names = append(names, string(kind))
	}
	return names
}

// Build returns the loss as the library takes it.
func (l Loss) Build() graph.Loss {
	if l.Kind != graph.LossHuber {
		l.Delta = 0
	}
	return graph.Loss(l)
}
