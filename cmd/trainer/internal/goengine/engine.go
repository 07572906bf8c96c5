// Package goengine runs dense models in pure Go, for machines without cgo or ONNX Runtime.
//
// onnx-go decodes the model into the backend defined here, which computes in float64 with gonum.
// onnx-go's own Gorgonia backend is not used: it guesses the axis of a broadcast from its length,
// and lets Gemm overwrite its bias. Whatever this engine does not implement, be it an operator or
// one attribute, is refused by name.
package goengine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ErrUnsupported reports a model that needs ONNX Runtime.
var ErrUnsupported = errors.New("the Go engine cannot run this model")

// Engine runs one model in inference mode. It is safe for concurrent use.
type Engine struct {
	inputs, outputs []tensor.Spec
	opset           int
	// weights and producers are keyed by the name of a value.
	weights   map[string]value
	producers map[string]*operation
}

// Load prepares a model.
func Load(model *graph.Model) (*Engine, error) {
	data, err := model.Bytes()
	if err != nil {
		return nil, err
	}
	data, opset, err := trim(data)
	if err != nil {
		return nil, err
	}
	e := &Engine{inputs: model.Inputs(), outputs: model.Outputs(), opset: opset}
	if e.weights, e.producers, err = decode(data); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return e, nil
}

// Predict returns every output. If the model fixes its batch size, any number of rows is run that
// many at a time.
func (e *Engine) Predict(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	values, err := e.readInputs(inputs)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", graph.ErrInvalidInput, err)
	}
	results, err := e.runInChunks(ctx, values)
	if err != nil {
		return nil, err
	}
	outputs := make(map[string]*tensor.Tensor, len(results))
	for i, spec := range e.outputs {
		if outputs[spec.Name], err = results[i].tensor(); err != nil {
			return nil, fmt.Errorf("output %q: %w", spec.Name, err)
		}
	}
	return outputs, nil
}

func (e *Engine) readInputs(inputs map[string]*tensor.Tensor) (map[string]value, error) {
	values := make(map[string]value, len(inputs))
	for _, spec := range e.inputs {
		input := inputs[spec.Name]
		anyRows := spec
		if e.chunk() > 0 {
			anyRows.Shape = slices.Concat([]int{tensor.Dynamic}, spec.Shape[1:])
		}
		if !anyRows.Accepts(input) {
			return nil, fmt.Errorf("the model expects %v, got %v", spec, input)
		}
		values[spec.Name] = fromTensor(input)
	}
	if len(inputs) > len(values) {
		return nil, fmt.Errorf("the model expects %v, got %q", e.inputs, slices.Sorted(maps.Keys(inputs)))
	}
	return values, nil
}

// chunk returns the batch size that all of the model's inputs fix, or 0. An input of one dimension
// may be a single example, so it has no batch.
func (e *Engine) chunk() (size int) {
	for i, spec := range e.inputs {
		if len(spec.Shape) < 2 || spec.Shape[0] < 1 || i > 0 && spec.Shape[0] != size {
			return 0
		}
		size = spec.Shape[0]
	}
	return size
}

func (e *Engine) runInChunks(ctx context.Context, inputs map[string]value) ([]value, error) {
	chunk := e.chunk()
	if chunk == 0 {
		return e.run(ctx, inputs)
	}
	rows := inputs[e.inputs[0].Name].shape[0]
	for name, input := range inputs {
		if input.shape[0] != rows || rows == 0 {
			return nil, fmt.Errorf("%w: %q has %d rows and %q has %d, want the same number above 0",
				graph.ErrInvalidInput, e.inputs[0].Name, rows, name, input.shape[0])
		}
	}
	if rows == chunk {
		return e.run(ctx, inputs)
	}
	joined := make([]value, len(e.outputs))
	for start := 0; start < rows; start += chunk {
		part := map[string]value{}
		for name, input := range inputs {
			part[name] = input.rows(start, chunk)
		}
		results, err := e.run(ctx, part)
		if err != nil {
			return nil, err
		}
		for i, result := range results {
			if len(result.shape) == 0 || result.shape[0] != chunk {
				return nil, fmt.Errorf("%w: the model takes exactly %d rows, got %d", graph.ErrInvalidInput, chunk, rows)
			}
			data := append(joined[i].data, result.rows(0, min(chunk, rows-start)).data...)
			joined[i] = value{result.dtype, slices.Concat([]int{rows}, result.shape[1:]), data}
		}
	}
	return joined, nil
}

// run adds every value that it computes to known.
func (e *Engine) run(ctx context.Context, known map[string]value) ([]value, error) {
	results := make([]value, len(e.outputs))
	for i, spec := range e.outputs {
		var err error
		if results[i], err = e.compute(ctx, spec.Name, known); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (e *Engine) compute(ctx context.Context, name string, known map[string]value) (value, error) {
	if v, ok := known[name]; ok {
		return v, nil
	}
	if v, ok := e.weights[name]; ok {
		return v, nil
	}
	producer := e.producers[name]
	if producer == nil {
		return value{}, fmt.Errorf("%w: %q is a node's second output, or a tensor that onnx-go cannot read: "+
			"it takes only float32, float64, int32 and int64", ErrUnsupported, name)
	}
	c := &call{operation: producer, opset: e.opset, arguments: make([]*value, len(producer.inputs))}
	for i, input := range producer.inputs {
		if input == "" {
			continue
		}
		argument, err := e.compute(ctx, input, known)
		if err != nil {
			return value{}, err
		}
		c.arguments[i] = &argument
	}
	if err := ctx.Err(); err != nil {
		return value{}, err
	}
	result, err := c.run()
	if err != nil {
		return value{}, fmt.Errorf("%w: the %s node that computes %q: %w", ErrUnsupported, producer.operator, name, err)
	}
	known[name] = result
	return result, nil
}
