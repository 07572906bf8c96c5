package gradcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/fusion"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/normalize"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func outputName(i int) string           { return "out" + strconv.Itoa(i) }
func cotangentName(i int) string        { return "cotangent" + strconv.Itoa(i) }
func gradientName(weight string) string { return "gradient/" + weight }

// Model returns a model of the given opset, or of the working one if that is 0. Its outputs are
// named out0, out1 and so on.
func Model(opset int, inputs, outputs []*ir.Value) (*onnxpb.ModelProto, error) {
	g := &ir.Graph{Inputs: inputs, Opsets: map[string]int{"": opset}}
	for i, output := range outputs {
		g.Outputs = append(g.Outputs, ir.Output{Name: outputName(i), Value: output})
	}
	model, _, err := ir.Write(g, 0)
	return model, err
}

// Derived is a model with its backward pass. Output i is seeded by the input "cotangent" + i, and
// the gradient of each weight is the output "gradient/" + its name.
type Derived struct {
	Graph      *ir.Graph
	Blockers   []autodiff.Blocker
	Statistics []autodiff.Statistic
}

// Derive differentiates a model that was made by [Model].
func Derive(ctx context.Context, runtime autodiff.Runtime, model *onnxpb.ModelProto, mode autodiff.Mode,
	example map[string]*tensor.Tensor, weights ...string,
) (Derived, error) {
	g, err := normalize.Read(model)
	if err != nil {
		return Derived{}, err
	}
	for _, in := range g.Inputs {
		in.Example = example[in.Name]
	}
	engine, err := autodiff.Prepare(ctx, runtime, rules.Table(), g, mode)
	if err != nil {
		return Derived{}, err
	}
	if err := engine.Probe(ctx); err != nil {
		return Derived{}, err
	}
	var request autodiff.Request
	var cotangents []*ir.Value
	for i, output := range g.Outputs {
		cotangent := ir.Input(cotangentName(i), tensor.Float32, output.Value.Shape)
		cotangents = append(cotangents, cotangent)
		request.Seeds = append(request.Seeds, autodiff.Seed{Value: output.Value, Gradient: cotangent})
	}
	for _, name := range weights {
		request.Weights = append(request.Weights, g.Value(name))
	}
	gradients, err := engine.Backward(ctx, request)
	if err != nil {
		return Derived{}, err
	}
	g.Inputs = append(g.Inputs, cotangents...)
	for i, gradient := range gradients {
		if gradient.Dense == nil {
			gradient.Dense = ir.ZerosLike(request.Weights[i])
		}
		g.Outputs = append(g.Outputs, ir.Output{Name: gradientName(weights[i]), Value: gradient.Dense})
	}
	if mode.CustomOps {
		custom.Simplify(g)
	}
	return Derived{Graph: g, Blockers: engine.Blockers, Statistics: engine.Statistics}, nil
}

// derive returns the drawn model and its gradient graph.
func derive(ctx context.Context, runtime autodiff.Runtime, d *Draw, outputs []*ir.Value) ([]byte, *ir.Graph, error) {
	var inputs []*ir.Value
	var weights []string
	for _, in := range d.inputs {
		inputs = append(inputs, in.value)
		if in.trained {
			weights = append(weights, in.value.Name)
		}
	}
	if len(weights) == 0 {
		return nil, nil, errors.New("the case has no weight")
	}
	model, err := Model(d.Opset, inputs, outputs)
	if err != nil {
		return nil, nil, err
	}
	derived, err := Derive(ctx, runtime, model, d.Mode, d.batchFor(0), weights...)
	if err != nil {
		return nil, nil, err
	}
	if len(derived.Blockers) > 0 {
		return nil, nil, fmt.Errorf("blocked: %v", derived.Blockers)
	}
	if err := errors.Join(followPins(d, derived.Graph), checkNoRacingScatter(derived.Graph)); err != nil {
		return nil, nil, err
	}
	fusion.Guard(model)
	reference, err := proto.Marshal(model)
	return reference, derived.Graph, err
}

// followPins keeps pinned dimensions at their first size. The other dynamic ones must then stay
// too, as they may have been drawn to match.
func followPins(d *Draw, g *ir.Graph) error {
	pinned := false
	for _, in := range d.inputs {
		for axis, dim := range in.dims {
			if dim < 0 && g.Value(in.value.Name).Shape[axis] != tensor.Dynamic {
				if dim == d.batch {
					return errors.New("the batch dimension was pinned")
				}
				pinned = true
			}
		}
	}
	for i, sizes := range d.dims {
		if pinned && -i-1 != d.batch {
			d.dims[i] = [runs]int(slices.Repeat(sizes[:1], runs))
		}
	}
	return nil
}

// checkNoRacingScatter guards against ScatterND with a reduction, which loses updates to repeated
// indices when the runtime has several threads.
func checkNoRacingScatter(g *ir.Graph) (err error) {
	ir.Walk(g.Roots(), func(node *ir.Node) {
		if node.Op == "ScatterND" && node.Text("reduction", "none") != "none" {
			err = errors.New("the graph holds a ScatterND with a reduction")
		}
	})
	return err
}
