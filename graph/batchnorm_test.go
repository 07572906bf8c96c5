package graph_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
)

// A stream's batch, or the last of an epoch, must learn through a BatchNorm whatever the model says of its rows.
func TestOneRowLearnsAsIfBatchNormWereFrozen(t *testing.T) {
	for name, s := range map[string]*sketch{
		"dynamic": linear(dyn).nodes("h = Identity z"),
		"fixed":   linear(4).nodes("h = Identity z"),
		"padded":  linear(4).ints("rows", 2, 2).nodes("a b2 = Split z rows; h = Concat a b2", attributes{"axis": 0}),
	} {
		t.Run(name, func(t *testing.T) {
			m := s.weight("scale", 4).weight("shift", 4).weight("mean", 4).stored("variance", filled(2, 4)).
				nodes("y = BatchNormalization h scale shift mean variance").output("y").model()
			step := func(mode graph.BatchNormMode) result {
				request := graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: labelled(1), BatchNorm: mode}
				program := compile(t, m, request)
				if padded := program.Chunk > 1; padded != (name == "padded") {
					t.Fatalf("the program runs chunks of %d", program.Chunk)
				}
				return run(t, m, program, request.Example)
			}
			sameResult(t, step(graph.BatchNormTraining), step(graph.BatchNormFrozen))
		})
	}
}
