package config

// Loss says what training minimises.
type Loss struct {
	Kind           string    `key:"kind" choices:"cross_entropy,mse,l1,huber,bce_with_logits,output"`
	Output         string    `key:"output"`
	ClassAxis      *int      `key:"class_axis"`
	ClassWeights   []float32 `key:"class_weights" min:"0"`
	LabelSmoothing float64   `key:"label_smoothing" min:"0" max:"1"`
	IgnoreLabel    *int64    `key:"ignore_label"`
	Delta          float64   `key:"delta" min:"0"`
}

func defaultLoss() Loss { return Loss{Kind: "cross_entropy", Delta: 1} }
