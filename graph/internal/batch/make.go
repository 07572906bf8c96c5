package batch

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/preprocess"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxMadeUpElements keeps a guessed size, or a declared one, from taking all memory.
const maxMadeUpElements = 1 << 26

var (
	batchName = regexp.MustCompile(`(?i)batch|^[nb]$`)
	// onesName fits the integer inputs for which 1 is the safe value: masks and lengths.
	onesName = regexp.MustCompile(`(?i)mask|len`)
	rateName = regexp.MustCompile(`(?i)^sr$|sampl\w*_rate`)
)

// Make returns random inputs on which the model runs, trying sizes for the dimensions that it leaves open.
func (t Trials) Make(ctx context.Context, rows int, seed uint64) (Batch, error) {
	g, err := t.Read()
	if err != nil {
		return nil, err
	}
	var first error
	for _, size := range sizesToTry(g) {
		for _, limit := range limitsToTry(g) {
			b, err := draw(g, rows, size, limit, rand.New(rand.NewPCG(seed, 0)))
			if err == nil {
				err = t.try(ctx, g, b)
			}
			if err == nil || ctx.Err() != nil {
				return b, cmp.Or(err, ctx.Err())
			}
			first = cmp.Or(first, err)
		}
	}
	return nil, fmt.Errorf("the model runs on none of the inputs that were made up for it, so give it a batch: %w", first)
}

func (t Trials) try(ctx context.Context, g *ir.Graph, b Batch) error {
	if len(g.Outputs) == 0 {
		return nil
	}
	outputs := slices.Clone(g.Outputs)
	for i, output := range outputs {
		outputs[i].Name = outputPrefix + output.Name
	}
	_, err := trial{t.Runtime, &ir.Graph{Inputs: g.Inputs, Outputs: outputs, Opsets: g.Opsets}}.run(ctx, b)
	return err
}

// batchAxis returns the dynamic axis that counts examples, or -1.
func batchAxis(input *ir.Value) int {
	if named := slices.IndexFunc(input.DimNames, batchName.MatchString); named >= 0 {
		return named
	}
	return slices.Index(input.Shape[:min(input.Rank(), 1)], tensor.Dynamic)
}

func sizesToTry(g *ir.Graph) []int {
	open := 0
	for _, input := range g.Inputs {
		for axis, dim := range input.Shape {
			if dim == tensor.Dynamic && axis != batchAxis(input) {
				open = max(open, input.Rank())
			}
		}
	}
	sizes := []int{7, 32, 512}
	switch {
	case open == 0:
		return sizes[:1]
	case open > 3:
		sizes = []int{32, 64, 224, 8}
	}
	// An exporter may leave open a width that the first layer's weight fixes.
	const mostSizes = 12
	for _, node := range g.Nodes() {
		if weight := node.In(1).Constant(); weight != nil && weight.DType().IsFloat() {
			for _, dim := range weight.Shape() {
				if len(sizes) < mostSizes && !slices.Contains(sizes, dim) {
					sizes = append(sizes, dim)
				}
			}
		}
	}
	return sizes
}

// limitsToTry lists bounds for the integers whose use does not show one.
func limitsToTry(g *ir.Graph) []int {
	if slices.ContainsFunc(g.Inputs, func(input *ir.Value) bool { return !input.DType.IsFloat() }) {
		return []int{100, 2, 1}
	}
	return []int{1}
}

func draw(g *ir.Graph, rows, size, limit int, random *rand.Rand) (Batch, error) {
	b, treatments := Batch{}, preprocess.Find(g, nil)
	for _, input := range g.Inputs {
		if !input.DType.Supported() || input.Shape == nil {
			return nil, fmt.Errorf("the input %q is not a tensor with a declared rank", input.Name)
		}
		shape, count := slices.Clone(input.Shape), 1
		for axis, dim := range shape {
			if dim == tensor.Dynamic && axis == batchAxis(input) {
				shape[axis] = rows
			} else if dim == tensor.Dynamic {
				shape[axis] = size
			}
			if shape[axis] > maxMadeUpElements/count {
				return nil, fmt.Errorf("the input %q would have more than %d elements", input.Name, maxMadeUpElements)
			}
			count *= max(shape[axis], 1)
		}
		var err error
		if b[input.Name], err = fill(input, shape, treatments[input.Name], limit, random); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// fill draws each column's values from those that the model takes there.
func fill(input *ir.Value, shape []int, columns []preprocess.Treatment, limit int, random *rand.Rand) (*tensor.Tensor, error) {
	var words []string
	numbers := make([]float32, tensor.Elements(shape))
	next := source(input, limit, random)
	for i := range numbers {
		switch column := columns[i%len(columns)]; {
		case input.DType == tensor.String:
			words = append(words, category(column, random))
		case len(column.Categories) > 0:
			number, _ := strconv.ParseFloat(category(column, random), 32)
			numbers[i] = float32(number)
		case column.Lookup > 0 && !onesName.MatchString(input.Name):
			numbers[i] = float32(random.IntN(min(column.Lookup, 1<<(7*min(input.DType.Size(), 2)))))
		case column.Index && input.DType.IsFloat():
			numbers[i] = float32(random.IntN(2))
		default:
			numbers[i] = next()
		}
	}
	if input.DType == tensor.String {
		return tensor.New(words, shape...)
	}
	return tensor.MustNew(numbers, shape...).Convert(input.DType)
}

func category(column preprocess.Treatment, random *rand.Rand) string {
	if len(column.Categories) == 0 {
		return "word"
	}
	return column.Categories[random.IntN(len(column.Categories))]
}

func source(input *ir.Value, limit int, random *rand.Rand) func() float32 {
	switch {
	case rateName.MatchString(input.Name) && input.DType.Size() > 1:
		return func() float32 { return 16000 }
	case input.DType == tensor.Bool || onesName.MatchString(input.Name) && !input.DType.IsFloat():
		return func() float32 { return 1 }
	case input.DType.IsFloat():
		return func() float32 { return float32(random.NormFloat64()) }
	case input.DType.Size() == 1:
		limit = min(limit, 100)
	}
	return func() float32 { return float32(random.IntN(min(limit, 1<<15))) }
}

// Describe returns the shape of a model's first output, which must be of a float type. The axis of
// features, which is the last of a sequence and otherwise the second, has the size that a run shows.
func (t Trials) Describe(ctx context.Context) (tensor.Spec, error) {
	const rows = 2
	b, err := t.Make(ctx, rows, 0)
	if err != nil {
		return tensor.Spec{}, err
	}
	g, err := t.Read()
	if err != nil {
		return tensor.Spec{}, err
	}
	output := g.Outputs[0]
	if _, err := t.prepare(ctx, g, b); err != nil {
		return tensor.Spec{}, err
	}
	if !output.Value.DType.IsFloat() {
		return tensor.Spec{}, fmt.Errorf("%q is %v, and a layer needs floats", output.Name, output.Value.DType)
	}
	spec := tensor.Spec{Name: output.Name, DType: output.Value.DType, Shape: slices.Clone(output.Value.Shape)}
	if rank := len(spec.Shape); rank > 1 {
		features := []int{1, rank - 1, 1}[min(rank, 4)-2]
		spec.Shape[features] = output.Value.Seen[features]
	}
	if len(g.Inputs) > 0 && len(g.Inputs[0].DimNames) > 0 {
		spec.DimNames = g.Inputs[0].DimNames[:1]
	}
	return spec, nil
}
