package gradcheck

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// tolerance bounds the error of a directional derivative, as a share of the gradient's norm.
	tolerance = 3e-3
	// floor allows for rounding where the gradient is nearly zero.
	floor      = 2e-4
	directions = 2
)

// steps go from large, where rounding matters least, to small, where kinks and curvature do.
var steps = []float64{1e-2, 2e-3, 4e-4, 5e-2}

type batch = map[string]*tensor.Tensor

// checker compares one gradient graph with the model that it was derived from.
type checker struct {
	ctx                context.Context
	runtime            *onnxrt.Runtime
	draw               *Draw
	graph              *ir.Graph
	outputs            int
	reference, derived *onnxrt.Session
	// smooth gives the finite differences. It is the reference, unless that rounds.
	smooth *onnxrt.Session
}

func check(t *testing.T, seen *memory, d *Draw, outputs []*ir.Value) error {
	runtime := orttest.Runtime(t)
	reference, g, err := derive(t.Context(), seen, d, outputs)
	if err != nil {
		return err
	}
	if d.Mode.Training {
		forward := &ir.Graph{Inputs: slices.Clone(g.Inputs), Outputs: g.Outputs[:len(outputs)], Opsets: g.Opsets}
		forward.DropUnusedInputs()
		if reference, _, err = ir.Encode(forward, 0); err != nil {
			return err
		}
	}
	derived, _, err := ir.Encode(g, 0)
	if err != nil || seen.checked[string(derived)] {
		return err
	}
	seen.checked[string(derived)] = true
	c := &checker{ctx: t.Context(), runtime: runtime, draw: d, graph: g, outputs: len(outputs)}
	if c.reference, err = runtime.Load(reference); err != nil {
		return fmt.Errorf("the model: %w", err)
	}
	defer c.reference.Close()
	if c.derived, err = runtime.Load(derived); err != nil {
		return fmt.Errorf("the gradient graph: %w", err)
	}
	defer c.derived.Close()
	if c.smooth = c.reference; d.Unrounded != nil {
		if c.smooth, err = c.loadUnrounded(); err != nil {
			return fmt.Errorf("the unrounded model: %w", err)
		}
		defer c.smooth.Close()
	}
	for run := range runs {
		// Values that fall on a kink fail once. A wrong rule fails again.
		if c.compare(d.batchFor(run)) != nil {
			if err := c.compare(d.batchFor(run)); err != nil {
				return fmt.Errorf("run %d: %w", run, err)
			}
		}
	}
	inputs := d.batchFor(0)
	if _, err := c.addCotangents(inputs); err != nil {
		return err
	}
	if !d.Mode.CustomOps { // the model is the same in both modes
		if err := c.compareOptimised(reference, c.reference, inputs); err != nil {
			return fmt.Errorf("the model, %w", err)
		}
	}
	if err := c.compareOptimised(derived, c.derived, inputs); err != nil {
		return fmt.Errorf("the gradient graph, %w", err)
	}
	return nil
}

func (c *checker) loadUnrounded() (*onnxrt.Session, error) {
	g := &ir.Graph{Outputs: []ir.Output{{Name: outputName(0), Value: c.draw.Unrounded}}}
	for _, in := range c.draw.inputs {
		g.Inputs = append(g.Inputs, in.value)
	}
	model, _, err := ir.Encode(g, 0)
	if err != nil {
		return nil, err
	}
	return c.runtime.Load(model)
}

// checkUnrounded fails if the unrounded model differs from the case by more than rounding explains.
func (c *checker) checkUnrounded(inputs, want batch) error {
	if c.smooth == c.reference {
		return nil
	}
	got, err := c.run(c.smooth, inputs)
	if err != nil {
		return err
	}
	const rounding = 0.05
	return Close(got[outputName(0)], want[outputName(0)], rounding)
}

// addCotangents draws one for each of the model's outputs, and returns those.
func (c *checker) addCotangents(inputs batch) (batch, error) {
	outputs, err := c.run(c.reference, inputs)
	if err != nil {
		return nil, fmt.Errorf("the model: %w", err)
	}
	for i := range c.outputs {
		inputs[cotangentName(i)] = c.draw.spread(-1, 1, outputs[outputName(i)].Shape())
	}
	return outputs, nil
}

func (c *checker) compare(inputs batch) error {
	want, err := c.addCotangents(inputs)
	if err != nil {
		return err
	}
	if err := c.checkUnrounded(inputs, want); err != nil {
		return fmt.Errorf("the unrounded model: %w", err)
	}
	got, err := c.run(c.derived, inputs)
	if err != nil {
		return fmt.Errorf("the gradient graph: %w", err)
	}
	for i := range c.outputs {
		if err := Close(got[outputName(i)], want[outputName(i)], 1e-4); err != nil {
			return fmt.Errorf("output %d of the gradient graph: %w", i, err)
		}
	}
	for _, in := range c.draw.inputs {
		if name := in.value.Name; in.trained {
			if err := c.compareGradient(inputs, name, got[gradientName(name)]); err != nil {
				return fmt.Errorf("gradient of %s: %w", name, err)
			}
		}
	}
	return nil
}

func (c *checker) compareGradient(inputs batch, name string, gradient *tensor.Tensor) error {
	if !slices.Equal(gradient.Shape(), inputs[name].Shape()) {
		return fmt.Errorf("it is %v, and the weight is %v", gradient, inputs[name])
	}
	allowed := tolerance*math.Sqrt(dot(gradient, gradient)) + floor
	for range directions {
		direction := c.draw.spread(-1.5, 1.5, gradient.Shape())
		got, measured := dot(gradient, direction), []float64{}
		for _, step := range steps {
			slope, err := c.slope(inputs, name, direction, step)
			if err != nil {
				return err
			}
			if math.Abs(got-slope) <= allowed && !math.IsInf(allowed, 0) {
				break
			}
			measured = append(measured, slope)
		}
		if len(measured) == len(steps) {
			return fmt.Errorf("it gives a slope of %.5g, and finite differences give %.5g", got, measured)
		}
	}
	return nil
}

// slope returns the central difference of the outputs, projected on the cotangents.
func (c *checker) slope(inputs batch, name string, direction *tensor.Tensor, step float64) (float64, error) {
	slope := 0.0
	for _, signed := range []float64{step, -step} {
		moved := maps.Clone(inputs)
		moved[name] = inputs[name].Clone()
		for i, along := range direction.Float32s() {
			moved[name].Float32s()[i] += float32(signed) * along
		}
		outputs, err := c.run(c.smooth, moved)
		if err != nil {
			return 0, err
		}
		for i := range c.outputs {
			slope += dot(outputs[outputName(i)], inputs[cotangentName(i)]) / (2 * signed)
		}
	}
	return slope, nil
}

func (c *checker) run(session *onnxrt.Session, inputs batch) (batch, error) {
	return session.Run(c.ctx, c.feeds(session, inputs))
}

// feeds returns what a session asks for. The seed and the statistics keep their examples.
func (c *checker) feeds(session *onnxrt.Session, inputs batch) batch {
	feeds := batch{}
	for _, spec := range session.Inputs() {
		if feeds[spec.Name] = inputs[spec.Name]; feeds[spec.Name] == nil {
			i := slices.IndexFunc(c.graph.Inputs, func(v *ir.Value) bool { return v.Name == spec.Name })
			feeds[spec.Name] = c.graph.Inputs[i].Example.Clone()
		}
	}
	return feeds
}

// Close fails unless the tensors have one shape, and differ by at most a share of want's largest value.
func Close(got, want *tensor.Tensor, share float64) error {
	if !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	largest := 0.0
	for i := range want.Len() {
		if !math.IsInf(want.At(i), 0) {
			largest = max(largest, math.Abs(want.At(i)))
		}
	}
	for i := range want.Len() {
		if difference := math.Abs(got.At(i) - want.At(i)); got.At(i) != want.At(i) && !(difference <= share*(largest+0.01)) {
			return fmt.Errorf("element %d is %v, want %v", i, got.At(i), want.At(i))
		}
	}
	return nil
}

func dot(a, b *tensor.Tensor) float64 {
	if a.Len() != b.Len() {
		return math.NaN()
	}
	sum := 0.0
	for i := range a.Len() {
		sum += a.At(i) * b.At(i)
	}
	return sum
}
