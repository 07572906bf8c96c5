package metric_test

import (
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func ExampleScorer() {
	scorer := metric.NewScorer(metric.Target{Kind: graph.TargetBinary})
	// With a trainer, this is scorer.Add(result.Against(batch[graph.Target])).
	scorer.Add(metric.Batch{
		Loss: 0.6, Terms: 4, Examples: 4,
		Scores: tensor.Vector[float32](-2, 0.5, 0.2, 3),
		Target: tensor.Vector[float32](0, 0, 1, 1),
	})
	fmt.Println(scorer.Scores())
	fmt.Println(scorer.Confusion())
	// Output:
	// loss 0.6000  accuracy 0.7500  macro_f1 0.7333  auc 0.7500
	// [[1 1] [0 2]]
}

func ExampleApplies() {
	for _, name := range metric.Names() {
		if metric.Applies(name, graph.TargetValues, 0) {
			fmt.Println(name)
		}
	}
	// Output:
	// loss
	// mae
	// rmse
}

func ExampleBetter() {
	fmt.Println(metric.Better(metric.AUC, 0.9, 0.8, 0), metric.Better(metric.RMSE, 0.9, 0.8, 0))
	// Output: true false
}
