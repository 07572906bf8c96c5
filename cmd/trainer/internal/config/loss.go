package config

import "github.com/onnxtrain/onnxtrain/graph"

// Loss is [graph.Loss] with keys.
type Loss struct {
	// What is minimised.
	Kind graph.LossKind `key:"kind"`
	// The output that the loss applies to. By default the only one of floats, or else `logits`, `scores` or `prediction`.
	Output string `key:"output"`
	// The output's axis of classes, where the shapes leave it open.
	ClassAxis *int `key:"class_axis"`
	// A weight for each class. Under `bce_with_logits`, for each output's positives.
	ClassWeights []float32 `key:"class_weights" min:"0"`
	// The share of the target that is spread over all classes.
	LabelSmoothing float64 `key:"label_smoothing" min:"0" max:"1"`
	// A label that counts for nothing. It is -100 where each token is scored.
	IgnoreLabel *int64 `key:"ignore_label"`
	// The error at which `huber` turns linear.
	Delta float64 `key:"delta" min:"0"`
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
