package onnxrt

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/native"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Binding is a session with its tensors in place. Its runs take turns; different bindings of one
// session run at the same time.
type Binding struct {
	session *Session

	mu        sync.Mutex
	call      *native.Call      // nil once closed
	fetched   []native.Argument // the outputs that the runtime computes
	echoes    []echo
	outputs   map[string]*tensor.Tensor
	canceller canceller
}

// echo is an output that is simply one of the inputs. ONNX Runtime reports success for these
// without writing them, so we copy them ourselves.
type echo struct {
	name     string
	from, to *tensor.Tensor
}

func newBinding(s *Session, inputs, outputs map[string]*tensor.Tensor) (*Binding, error) {
	b := &Binding{session: s, outputs: maps.Clone(outputs)}
	err := checkInputs(s.native.Inputs, inputs)
	if err == nil {
		err = b.planOutputs(inputs, arguments(outputs))
	}
	if err == nil {
		b.call, err = s.native.NewCall(arguments(inputs), b.fetched)
	}
	if err != nil {
		return nil, fmt.Errorf("%w the tensors: %w", ErrRejected, err)
	}
	return b, nil
}

// arguments sorts by name, so that the same mistake always gives the same error.
func arguments(tensors map[string]*tensor.Tensor) []native.Argument {
	list := make([]native.Argument, len(tensors))
	for i, name := range slices.Sorted(maps.Keys(tensors)) {
		list[i] = native.Argument{Name: name, Tensor: tensors[name]}
	}
	return list
}

// checkInputs leaves names to the runtime: an unlisted one may override an initializer, and a
// missing one matters only if a node reads it.
func checkInputs(specs []tensor.Spec, inputs map[string]*tensor.Tensor) error {
	for name, t := range inputs {
		if t == nil || !t.DType().Supported() {
			return fmt.Errorf("input %q has no tensor", name)
		}
	}
	for _, spec := range specs {
		// Some exporters declare a scalar where they mean any shape, and the runtime allows that.
		if t := inputs[spec.Name]; t != nil && (t.DType() != spec.DType || len(spec.Shape) > 0 && !spec.Accepts(t)) {
			return fmt.Errorf("input %v cannot take %v", spec, t)
		}
	}
	return nil
}

func (b *Binding) planOutputs(inputs map[string]*tensor.Tensor, outputs []native.Argument) error {
	for _, output := range outputs {
		spec, known := b.session.outputs[output.Name]
		from, to := inputs[output.Name], output.Tensor
		switch {
		case !known:
			return fmt.Errorf("there is no output %q; the model gives %v", output.Name, b.session.native.Outputs)
		case spec.DType.Size() == 0:
			return fmt.Errorf("output %q is not a tensor of numbers", output.Name)
		case to != nil && to.DType() != spec.DType:
			return fmt.Errorf("output %v cannot be written to %v", spec, to)
		case from == nil:
			b.fetched = append(b.fetched, output)
		case to != nil && (to.DType() != from.DType() || !slices.Equal(to.Shape(), from.Shape())):
			return fmt.Errorf("output %q is %v, and cannot be written to %v", output.Name, from, to)
		default:
			b.echoes = append(b.echoes, echo{name: output.Name, from: from, to: to})
		}
	}
	return nil
}

// Run runs the model. It allocates nothing if every output was given a tensor and ctx is the
// previous run's, or cannot be cancelled.
//
// When ctx ends, the run stops at its next node and returns ctx's error. After any error the
// outputs may be partly written.
func (b *Binding) Run(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.call == nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(b.fetched) > 0 {
		b.canceller.watch(ctx, b.call)
		if err := b.call.Run(); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return fmt.Errorf("%w the run: %w", ErrRejected, err)
		}
	}
	return b.collect()
}

func (b *Binding) collect() (err error) {
	for i, output := range b.fetched {
		if output.Tensor != nil {
			continue
		}
		if b.outputs[output.Name], err = b.call.TakeOutput(i); err != nil {
			return fmt.Errorf("%w output %q: %w", ErrRejected, output.Name, err)
		}
	}
	for _, echo := range b.echoes {
		if echo.to == nil {
			b.outputs[echo.name] = echo.from.Clone()
		} else {
			copy(echo.to.Bytes(), echo.from.Bytes())
		}
	}
	return nil
}

// Output returns the tensor that was bound to an output, or else the one that the last run
// allocated, which is the caller's to keep. It is nil if there is neither.
func (b *Binding) Output(name string) *tensor.Tensor {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.outputs[name]
}

// Close waits for a run in progress and unpins the tensors. It may be called more than once.
func (b *Binding) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.call != nil {
		b.canceller.release()
		b.call.Close()
		b.call = nil
		b.session.bindings.forget(b)
	}
	return nil
}
