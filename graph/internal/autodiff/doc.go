// Package autodiff differentiates graphs in reverse mode.
//
// An [Engine] first prepares a graph: it learns every value's shape from the runtime, and sets
// operators such as Dropout to the mode asked for. It then walks back from the seeds to the
// weights. The walk owns pruning, fan-out sums and undoing broadcasts. All that it knows of an
// operator is the [Operator] in a [Table].
package autodiff
