// Package train makes an ONNX model learn inside a Go program.
//
// A [Trainer] joins a model, a loss and an optimizer. ONNX Runtime computes the outputs and
// gradients, and the trainer updates the weights in the same memory between runs:
//
//	t, err := train.New(runtime, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.Auto()})
//	result, err := t.Step(ctx, train.Batch{"input": x, "target": y})
//	outputs, err := t.Predict(ctx, train.Batch{"input": x})
//	err = t.Export("trained.onnx")
//
// # Steps are all or nothing
//
// A step that fails, for a bad batch, a cancelled context or a loss that is not finite, leaves the
// weights, the optimizer, the statistics and the counters as they were. [Trainer.Accumulate] and
// [Trainer.Apply] are its two halves.
//
// # Concurrency
//
// Every method may be called from any goroutine. Calls that learn or save take turns. Predictions
// run beside them and beside each other, and wait only while the optimizer writes the weights. A
// trainer has one pending gradient, so goroutines that use the halves of a step share it.
//
// # Learning from a stream
//
// [Config] offers running standardisation that survives glitches, a replay reservoir and a clock
// driven by timestamps. A [Scoreboard] follows the scores. A [Store] keeps checkpoints that survive
// power loss, and a restored trainer continues bit for bit.
package train
