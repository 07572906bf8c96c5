package gradcheck

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// runs is how many sets of sizes a derived graph is run at. It is probed at the first.
const runs = 3

// Draw makes the random choices of one check.
//
// A dimension is an int: a static size, or a negative handle to a dynamic one that takes another
// size in each run.
type Draw struct {
	// Mode is the mode to differentiate in. In training mode the derived graph is its own reference.
	Mode autodiff.Mode
	// Opset is the version that the case is written in, if not the working one.
	Opset int
	// Unrounded is what a case that quantises would compute without rounding. It must be near the
	// case's output, and gives the finite differences in its place.
	Unrounded *ir.Value

	random  *rand.Rand
	round   int
	cycled  int
	dims    [][runs]int
	batch   int
	inputs  []input
	further []*ir.Value
}

type input struct {
	value   *ir.Value
	dims    []int
	trained bool
	fill    func(shape []int) *tensor.Tensor
}

// Int returns a number from low to high, inclusive.
func (d *Draw) Int(low, high int) int { return low + d.random.IntN(high-low+1) }

// Ints returns count numbers from low to high, inclusive.
func (d *Draw) Ints(count, low, high int) []int {
	values := make([]int, count)
	for i := range values {
		values[i] = d.Int(low, high)
	}
	return values
}

// Float returns a number between low and high.
func (d *Draw) Float(low, high float64) float64 { return low + (high-low)*d.random.Float64() }

// Bool tosses a coin.
func (d *Draw) Bool() bool { return d.Int(0, 1) == 1 }

// Perm returns the numbers below count in some order.
func (d *Draw) Perm(count int) []int { return d.random.Perm(count) }

// Axis returns an axis of a value of the given rank, counted from either end.
func (d *Draw) Axis(rank int) int { return d.Int(-rank, rank-1) }

// Pick returns one of the options. The first Pick of a case takes them in turn, so that a few
// rounds try them all.
func Pick[T any](d *Draw, options ...T) T {
	if d.cycled++; d.cycled == 1 {
		return options[d.round%len(options)]
	}
	return options[d.random.IntN(len(options))]
}

// Free returns a dynamic dimension whose sizes lie from low to high. A rule may pin it.
func (d *Draw) Free(low, high int) int {
	return d.dynamic([runs]int{d.Int(low, high), d.Int(low, high), d.Int(low, high)})
}

// Batch returns the case's batch dimension, which is 1 in one run. A rule must not pin it.
func (d *Draw) Batch() int {
	if d.batch == 0 {
		order := d.Perm(runs)
		d.batch = d.dynamic([runs]int{order[0] + 1, order[1] + 1, order[2] + 1})
	}
	return d.batch
}

// Size returns a dimension, static or dynamic, whose sizes lie from low to high.
func (d *Draw) Size(low, high int) int {
	if d.Bool() {
		return d.Free(low, high)
	}
	return d.Int(low, high)
}

// Shape returns that many small dimensions.
func (d *Draw) Shape(rank int) []int {
	dims := make([]int, rank)
	for axis := range dims {
		dims[axis] = d.Size(1, 4)
	}
	return dims
}

// Broadcast returns dimensions that broadcast to the given ones. Some may be missing, some 1, and
// some 1 in certain runs only.
func (d *Draw) Broadcast(dims []int) []int {
	dims = slices.Clone(dims[d.Int(0, len(dims))*d.Int(0, 1):])
	for axis, dim := range dims {
		switch d.Int(0, 3) {
		case 0:
			dims[axis] = 1
		case 1:
			sizes := [runs]int{d.size(dim, 0), d.size(dim, 1), d.size(dim, 2)}
			sizes[d.Int(0, runs-1)] = 1
			dims[axis] = d.dynamic(sizes)
		}
	}
	return dims
}

// Weight returns an input to differentiate, with distinct values between -2 and 2.
func (d *Draw) Weight(dims ...int) *ir.Value { return d.WeightIn(-2, 2, dims...) }

// WeightIn returns an input to differentiate, with distinct values between low and high.
func (d *Draw) WeightIn(low, high float64, dims ...int) *ir.Value {
	return d.input(tensor.Float32, dims, true, func(shape []int) *tensor.Tensor { return d.spread(low, high, shape) })
}

// Data returns a float input that is not differentiated, with values between low and high.
func (d *Draw) Data(low, high float64, dims ...int) *ir.Value {
	return d.input(tensor.Float32, dims, false, func(shape []int) *tensor.Tensor { return d.spread(low, high, shape) })
}

// Constant returns a float constant of a static shape, with values between low and high.
func (d *Draw) Constant(low, high float64, shape ...int) *ir.Value {
	return ir.Const(d.spread(low, high, shape))
}

// Indices returns an int64 input with values from low to high, inclusive.
func (d *Draw) Indices(low, high int, dims ...int) *ir.Value {
	return d.Input(tensor.Int64, dims, func(shape []int) *tensor.Tensor {
		values := make([]int64, count(shape))
		for i := range values {
			values[i] = int64(d.Int(low, high))
		}
		return tensor.MustNew(values, shape...)
	})
}

// Mask returns a boolean value.
func (d *Draw) Mask(dims ...int) *ir.Value { return d.Indices(0, 1, dims...).Cast(tensor.Bool) }

// Input returns an input that is not differentiated, and that fill makes for each run.
func (d *Draw) Input(dtype tensor.DType, dims []int, fill func(shape []int) *tensor.Tensor) *ir.Value {
	return d.input(dtype, dims, false, fill)
}

// Also checks further outputs, together with the one that the case returns.
func (d *Draw) Also(outputs ...*ir.Value) { d.further = append(d.further, outputs...) }

func (d *Draw) input(dtype tensor.DType, dims []int, trained bool, fill func([]int) *tensor.Tensor) *ir.Value {
	shape := make([]int, len(dims))
	for axis, dim := range dims {
		shape[axis] = max(dim, tensor.Dynamic)
	}
	v := ir.Input("in"+strconv.Itoa(len(d.inputs)), dtype, shape)
	d.inputs = append(d.inputs, input{value: v, dims: slices.Clone(dims), trained: trained, fill: fill})
	return v
}

func (d *Draw) dynamic(sizes [runs]int) int {
	d.dims = append(d.dims, sizes)
	return -len(d.dims)
}

func (d *Draw) size(dim, run int) int {
	if dim >= 0 {
		return dim
	}
	return d.dims[-dim-1][run]
}

func (d *Draw) batchFor(run int) map[string]*tensor.Tensor {
	batch := map[string]*tensor.Tensor{}
	for _, in := range d.inputs {
		shape := make([]int, len(in.dims))
		for axis, dim := range in.dims {
			shape[axis] = d.size(dim, run)
		}
		batch[in.value.Name] = in.fill(shape)
	}
	return batch
}

// spread puts each value near the middle of a cell of its own. That keeps the values apart and,
// as the cells are even in number, away from the middle of the range, where kinks tend to be.
func (d *Draw) spread(low, high float64, shape []int) *tensor.Tensor {
	values := make([]float32, count(shape))
	cells := d.Perm(len(values)/2*2 + 4)
	for i := range values {
		values[i] = float32(low + (high-low)*(float64(cells[i])+d.Float(0.3, 0.7))/float64(len(cells)))
	}
	return tensor.MustNew(values, shape...)
}

func count(shape []int) int {
	product := 1
	for _, size := range shape {
		product *= size
	}
	return product
}
