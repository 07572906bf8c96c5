// Package fit holds the loops that make a model learn from data, with their guards and checkpoints.
//
//   - [Train] learns by epochs, with validation and early stopping.
//   - [Open] returns a [Learner], which lives as long as its service and learns one record at a time.
//   - [Load] returns a [Predictor], which answers from a run's result or from an exported model.
//
// The trainer command is built on these three, so a program and the command continue each other's
// run folders, and give the same results.
//
// # The run folder
//
// With [Config.Dir] set, a run keeps its checkpoints, its scores and its exported model there.
// Opening the folder again continues the run, bit for bit. One process at a time may learn in a
// folder, and any number may read it.
//
// # Events
//
// The package prints nothing. It reports to [Config.Observe], and [Slog] turns that into a log.
package fit
