// Package alise implements ALiSE (Crasto, Bao and Grosse, 2023), a moving average that learns its own
// decay by minimising its error in predicting the next observation.
//
//   - [Adam] is the Adam optimizer with ALiSE in charge of beta2. From [Auto] it learns its rate too.
//   - [Average] builds an [Estimator] that tracks any statistic.
//   - [Linear] builds an Estimator on a linear recursion of your own, with any number of parameters.
//
// The package works on plain float32 slices and needs neither cgo nor ONNX.
//
// # How it learns
//
// Beside its estimate x, an estimator carries psi, the sensitivity of x to the parameters theta. For a
// moving average theta is log(1 - beta). Each observation y gives a prediction error y - x, and a
// recursive least-squares step along psi moves theta to reduce it. [Adaptation] holds that step's
// settings. docs/alise.md gives the recursion, and says where it departs from the paper and why.
package alise
