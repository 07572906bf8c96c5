// Package vekf holds optimizers for data that changes on many timescales at once, after Jones et
// al., "Learning in Temporally Structured Environments" (ICLR 2023).
//
// Each weight is the sum of a static component, which starts at the weight's initial value, and
// drift components, which start at 0 and decay back to it, each on its own timescale. Fast
// components follow a passing change and then forget it. Slow ones keep what lasts.
//
//   - [Variational] is a Kalman filter with a variance for each component. It learns those variances,
//     and is the one to try first.
//   - [Full] keeps every covariance too, and so suits only small models.
//   - [FixedRate] gives each component a constant learning rate.
//   - [Scalar] tracks a single number, and [Generator] draws the 1/f noise that all of them assume.
//
// The optimizers work on plain float32 slices and need neither cgo nor ONNX.
//
// # What a step must say
//
// The filters treat a batch as evidence, so they need [optimizer.Step.Loss], the number of
// [optimizer.Step.Terms] that it is the mean of, and whether it is a squared error. The loss's least
// possible value must be 0, and a step without one is refused. A caller that rescales the gradient
// must rescale the loss by the same factor.
//
// A schedule's factor scales the rates of [FixedRate]. The filters have no rate. To them, a factor
// of 0.1 makes the batch count as a tenth of a batch.
//
// # Time
//
// An update observes the batch and then lets [optimizer.Step.Elapsed] pass, usually the number of
// examples. With timestamps, leave that at 0 and call [optimizer.Clock.Advance] before each
// prediction. Timescales are in the same unit as the clock. State is float32, so a component whose
// timescale is over a million times the usual step does not decay accurately.
//
// # The weights belong to the optimizer
//
// Every update rebuilds the parameters' values from their components, and so undoes any change
// made to them from outside. To start from other values, make a new optimizer.
package vekf
