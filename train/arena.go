package train

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// lineFloats is a cache line. Each tensor starts on one, for the sake of vector loads.
const lineFloats = 16

// arena holds the trained weights and their gradients in two flat buffers. ONNX Runtime and the
// optimizer both work on views of them, so a step copies neither.
type arena struct {
	values    []float32
	gradients []float32
	list      []weight // never changes, so predictions read it beside a step
	written   []writtenRows
	// tables holds the places in list of the tables. They lie last in the buffers, after dense other values.
	tables []int
	dense  int
}

type weight struct {
	name    string
	shape   []int
	offset  int
	size    int
	isTable bool
}

func (w *weight) in(flat []float32) []float32 { return flat[w.offset:][:w.size:w.size] }

func newArena(model *graph.Model, request graph.Request) (*arena, error) {
	names := request.Parameters
	a := &arena{list: make([]weight, len(names)), written: make([]writtenRows, len(names))}
	start := make([]*tensor.Tensor, len(names))
	total := 0
	place := func(w *weight) { w.offset, total = total, total+(w.size+lineFloats-1)/lineFloats*lineFloats }
	for i, name := range names {
		value, err := model.Value(name)
		if err != nil {
			return nil, err
		}
		start[i] = value
		if a.list[i] = (weight{name: name, shape: value.Shape(), size: value.Len(), isTable: slices.Contains(request.Tables, name)}); a.list[i].isTable {
			a.tables = append(a.tables, i)
		} else {
			place(&a.list[i])
		}
	}
	a.dense = total
	for _, i := range a.tables {
		place(&a.list[i])
	}
	a.values, a.gradients = alignedFloats(total), alignedFloats(total)
	kernel.UseHugePages(a.values[a.dense:], a.gradients[a.dense:])
	for i := range a.list {
		copy(a.list[i].in(a.values), start[i].Float32s())
	}
	return a, nil
}

func alignedFloats(size int) []float32 {
	buffer := make([]float32, size+lineFloats)
	past := int(uintptr(unsafe.Pointer(&buffer[0])) / 4 % lineFloats)
	return buffer[lineFloats-past:][:size:size]
}

func (a *arena) parameters(fanIn []float64) []optimizer.Parameter {
	parameters := make([]optimizer.Parameter, len(a.list))
	for i, w := range a.list {
		parameters[i] = optimizer.Parameter{
			Name: w.name, Shape: w.shape, FanIn: fanIn[i], Value: w.in(a.values), Gradient: w.in(a.gradients),
		}
		if w.isTable {
			parameters[i].Rows = func() []int64 { return a.touched(i) }
		}
	}
	return parameters
}

// split cuts a buffer that is laid out like the arena into one slice for each weight.
func (a *arena) split(flat []float32) [][]float32 {
	parts := make([][]float32, len(a.list))
	for i, w := range a.list {
		parts[i] = w.in(flat)
	}
	return parts
}

// tensors is split, by name and with shapes.
func (a *arena) tensors(flat []float32) map[string]*tensor.Tensor {
	tensors := make(map[string]*tensor.Tensor, len(a.list))
	for _, w := range a.list {
		tensors[w.name] = tensor.MustNew(w.in(flat), w.shape...)
	}
	return tensors
}

// check makes sure that each tensor has the name and shape of a trained weight.
func (a *arena) check(tensors map[string]*tensor.Tensor) error {
	own := a.tensors(a.values)
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		given, want := tensors[name], own[name]
		if want == nil {
			return invalidInput("%q is not a trained weight", name)
		}
		if given == nil || !slices.Equal(given.Shape(), want.Shape()) {
			return invalidInput("%q is %v, want the shape %v", name, given, want.Shape())
		}
	}
	return nil
}

// fill copies checked tensors into a buffer that is laid out like the arena.
func (a *arena) fill(flat []float32, tensors map[string]*tensor.Tensor) {
	for _, w := range a.list {
		if given, ok := tensors[w.name]; ok {
			copy(w.in(flat), given.Float32s())
		}
	}
}

func (w *weight) row(table []float32, index int64) []float32 {
	width := w.size / w.shape[0]
	return table[int(index)*width:][:width]
}

// checkFinite keeps a diverged run from replacing a good file.
func (a *arena) checkFinite(values []float32) error {
	if allFinite(values) {
		return nil
	}
	return fmt.Errorf("%w: training has diverged, and %q holds NaN or infinity", optimizer.ErrNotFinite, a.largest(values))
}

// largest names the tensor with the greatest norm, or the first that is not finite.
func (a *arena) largest(flat []float32) string {
	name, greatest := "", -1.0
	for _, w := range a.list {
		squares := kernel.SumSquares(w.in(flat))
		if !isFinite(squares) {
			return w.name
		}
		if squares > greatest {
			name, greatest = w.name, squares
		}
	}
	return name
}

const weightPrefix = "weight/"

func (a *arena) save(s *snapshot) error { return a.put(s, a.values) }

// put adds weights that are laid out like the arena.
func (a *arena) put(s *snapshot, values []float32) error {
	for name, value := range a.tensors(values) {
		s.Tensors[weightPrefix+name] = value
	}
	return a.checkFinite(values)
}

func (a *arena) restore(s *snapshot) (func(), error) {
	weights := withPrefix(s.Tensors, weightPrefix)
	for _, w := range a.list {
		if weights[w.name] == nil {
			return nil, mismatch("%q was frozen when it was saved", w.name)
		}
	}
	if err := a.check(weights); err != nil {
		return nil, mismatch("it was trained with other weights: %v", err.Error())
	}
	return func() { a.fill(a.values, weights) }, nil
}
