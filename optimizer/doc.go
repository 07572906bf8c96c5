// Package optimizer defines what a training loop and an optimizer promise each other, and provides
// [SGD], [AdamW], learning-rate schedules and parameter groups. Packages alise and vekf hold the
// other optimizers.
//
// It works on plain float32 slices and needs neither cgo nor ONNX, so it fits any Go training loop.
//
// # Settings and state
//
// A [Method] is a plain struct of settings. Start from a Default function and change what you need:
// a zero field means zero. [Method.New] binds it to a list of [Parameter] values and returns an
// [Optimizer], which owns the running state. On each step the caller fills the parameters' gradients
// and calls Update, which changes their values in place.
//
// # Promises
//
//   - A step that is refused, such as one with a gradient that is not finite, changes nothing.
//   - After Save and Load, a run continues bit for bit.
//   - Results do not depend on the number of goroutines. Large updates use up to GOMAXPROCS of them.
//   - The optimizers of this package allocate nothing in Update.
package optimizer
