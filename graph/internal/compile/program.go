package compile

import (
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Program is an ONNX graph that is ready to run, and what its inputs and outputs mean. Trained
// weights and statistics are inputs, so whoever runs it owns them.
//
// Every input and output is a tensor. Runtimes mishandle scalars, so a value that would have no
// dimensions has the shape [1].
type Program struct {
	// ONNX is the serialised graph.
	ONNX []byte
	// Optimized marks a graph to which the runtime's optimiser would add little but the time that it takes.
	Optimized bool
	// Inputs lists what a batch must supply, the target included. A batch that these do not
	// accept needs a program of its own: see [Program.Fits].
	Inputs []tensor.Spec
	// Chunk, if above 0, is the number of rows at which the model's batch is fixed. A batch must then
	// be run in pieces: see [Program.Piece].
	Chunk int
	// Constants are inputs that never change: large frozen weights, in the model's own memory.
	Constants map[string]*tensor.Tensor
	// Parameters are the trained weights, in the order of [Request.Parameters].
	Parameters []Parameter
	// Lookups lists the readings of the request's tables. IndexONNX is the graph that gives their indices,
	// from some of the Inputs.
	Lookups   []Lookup
	IndexONNX []byte
	// Statistics are the running statistics that the graph reads or observes.
	Statistics []Statistic
	// Seed names the int64 [1] input that drives dropout. It is empty if nothing is random.
	Seed string
	// TrainingDiffers is true if dropout or batch statistics make training mode differ from inference.
	TrainingDiffers bool

	// Outputs lists the model's own outputs.
	Outputs []Output
	// Scores names the output that the loss was applied to: the logits, or the regression's
	// predictions. A cotangent applies to the same value.
	Scores string
	// Best names an int64 output with the likeliest class at each position whose label counts. It takes
	// the place of Scores, and of that output of the model, where [Request.NoLogits] has left those out.
	Best string
	// ClassAxis is the axis of Scores that holds the classes under cross-entropy, counted from 0.
	ClassAxis int
	// Loss names a float32 [3] output: the mean loss, the number of terms it is the mean of, and
	// the mean's floor (the entropy of soft labels, or else 0). It is empty without a loss.
	Loss string
	// RowLosses names a float32 output with each row's own mean loss, without its weight. Only the
	// evaluation of a built-in loss has one.
	RowLosses string

	// Warnings are for the user, such as that the exporter merged two weights.
	Warnings []string

	// wholeChunks marks a graph that averages the loss itself, and so cannot leave padding out of it.
	wholeChunks bool
	checks      batchChecks
}

// Piece returns how many of a batch's remaining rows the next run can take. Only the inputs that
// [Program.Inputs] makes dynamic on axis 0 have rows; every piece takes the others whole.
func (p *Program) Piece(remaining int) int {
	switch {
	case p.Chunk == 0:
		return remaining
	case remaining < p.Chunk && p.wholeChunks:
		rows := remaining // the graph repeats them, so each must be repeated equally often
		for rows > 1 && p.Chunk%rows != 0 {
			rows--
		}
		return rows
	default:
		return min(remaining, p.Chunk)
	}
}

// Output maps one of the model's outputs to the program's name for it.
type Output struct {
	Name  string
	Value string
	// Scalar marks an output that has no dimensions in the model, and the shape [1] here.
	Scalar bool
}

// Parameter is a trained weight within a [Program]. Its gradient is the sum of the dense output
// and the rows. With neither, the gradient is zero.
type Parameter struct {
	// Name is the weight's name in the model.
	Name string
	// Input names the float32 input that takes the weight. It is empty if the graph never reads it whole.
	Input string
	// Shape is the shape of that input and of the dense gradient.
	Shape []int
	// FanIn is the number of inputs per output unit of the weight's layer.
	FanIn float64
	// Gradient names the float32 output that holds the dense gradient.
	Gradient string
	// Rows holds the gradients of embedding lookups, which touch few rows of a large table.
	Rows []RowGradient
}

// RowGradient names two outputs: int64 [n] indices into axis 0, never negative but perhaps
// repeated, and the float32 [n, ...] rows to add at them.
type RowGradient struct {
	Indices string
	Values  string
}

// Statistic is state that is estimated rather than trained, such as BatchNorm's running mean.
type Statistic struct {
	// Name is the statistic's name in the model.
	Name string
	// Input names the float32 input that takes the estimate. It is empty if the graph never reads it.
	Input string
	// Shape is the shape of that input.
	Shape []int
	// Observation names the float32 output that holds this batch's value. It is empty if the
	// program observes none.
	Observation string
	// Decay is the share of the estimate that the model keeps at each step. 1 asks for a plain
	// average of the observations, as PyTorch's momentum=None does.
	Decay float64
}
