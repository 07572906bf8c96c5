package graph

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Weight describes a tensor that a model stores.
type Weight struct {
	Name      string
	DType     tensor.DType
	Shape     []int
	Trainable bool
	Reason    string
}

// Scaling standardises an input or an output.
type Scaling struct {
	Name            string
	Mean, Deviation *tensor.Tensor
}

// Pool says how a head reduces a value to one vector per example.
type Pool string

// Head is a fresh linear layer.
type Head struct {
	Value   string
	Pool    Pool
	Mask    string
	Outputs int
	Seed    uint64
}

// LoRA adds low-rank adapters.
type LoRA struct {
	Rank     int
	Alpha    float64
	Patterns []string
	Seed     uint64
}

// GradientNames names the parts of an exported gradient graph.
type GradientNames struct {
	Loss      string
	Target    string
	Gradients map[string]string
}

var errPending = errors.New("graph: not built yet")

func (m *Model) Weights() []Weight                                       { return nil }
func (m *Model) Select(train, freeze []string) ([]string, error)         { return nil, errPending }
func (m *Model) WithScaling(...Scaling) (*Model, error)                  { return nil, errPending }
func (m *Model) WithHead(context.Context, Runtime, Head) (*Model, error) { return nil, errPending }
func (m *Model) WithLoRA(LoRA) (*Model, error)                           { return nil, errPending }
func (m *Model) Merged() (*Model, error)                                 { return m, nil }
func (m *Model) WithGradientGraph(*Model, GradientNames) (*Model, error) { return nil, errPending }
func FromGradientGraph(*Model, map[string]*tensor.Tensor, GradientNames) (*Model, error) {
	return nil, errPending
}
func Compile(context.Context, Runtime, *Model, Request) (*Program, error)   { return nil, errPending }
func Blockers(context.Context, Runtime, *Model, Request) ([]Blocker, error) { return nil, errPending }
func (p *Program) Check(map[string]*tensor.Tensor) error                    { return nil }
