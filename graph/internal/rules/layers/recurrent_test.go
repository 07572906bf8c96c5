package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var recurrentCases = gradcheck.Cases{
	"RNN":              func(d *draw) *ir.Value { return drawRecurrent(d, "RNN", 1, 1).outputs() },
	"RNN/activations":  func(d *draw) *ir.Value { return drawRecurrent(d, "RNN", 1, 1).withActivations(1).outputs() },
	"GRU":              func(d *draw) *ir.Value { return drawGRU(d).outputs() },
	"GRU/activations":  func(d *draw) *ir.Value { return drawGRU(d).withActivations(2).outputs() },
	"LSTM":             func(d *draw) *ir.Value { return drawLSTM(d).outputs() },
	"LSTM/activations": func(d *draw) *ir.Value { return drawLSTM(d).withActivations(3).outputs() },
}

type recurrent struct {
	*ir.Node
	d                          *draw
	directions, hidden, states int
}

func drawRecurrent(d *draw, op string, gates, states int) recurrent {
	direction := pick(d, "forward", "reverse", "bidirectional")
	r := recurrent{d: d, directions: 1, hidden: d.Int(1, 3), states: states}
	if direction == "bidirectional" {
		r.directions = 2
	}
	features, width := d.Int(1, 3), gates*r.hidden
	lengths := maybe(d, func() *ir.Value { return d.Indices(0, 3, d.Batch()).Cast(tensor.Int32) })
	r.Node = ir.NewNode(op, d.Weight(d.Size(3, 5), d.Batch(), features),
		d.WeightIn(-1, 1, r.directions, width, features), d.WeightIn(-1, 1, r.directions, width, r.hidden),
		maybe(d, func() *ir.Value { return d.WeightIn(-0.5, 0.5, r.directions, 2*width) }), lengths)
	for range states {
		r.Inputs = append(r.Inputs, maybeWeight(d, r.directions, d.Batch(), r.hidden))
	}
	if d.Int(0, 2) == 0 {
		r.With("clip", d.Float(0.5, 2))
	}
	r.With("hidden_size", r.hidden).With("direction", direction)
	return r
}

func drawGRU(d *draw) recurrent {
	r := drawRecurrent(d, "GRU", 3, 1)
	r.With("linear_before_reset", d.Int(0, 1))
	return r
}

func drawLSTM(d *draw) recurrent {
	r := drawRecurrent(d, "LSTM", 4, 2)
	r.Inputs = append(r.Inputs, maybeWeight(d, r.directions, 3*r.hidden))
	r.With("input_forget", d.Int(0, 3)/3)
	return r
}

func (r recurrent) withActivations(each int) recurrent {
	names := make([]string, each*r.directions)
	var alphas, betas []float64
	kinds := []string{"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Softsign", "Softplus"}
	explicit := r.d.Int(0, 2) > 0
	if explicit {
		kinds = append(kinds, "Affine", "ThresholdedRelu", "ScaledTanh")
	}
	for i := range names {
		names[i] = pick(r.d, kinds...)
		alphas, betas = append(alphas, r.d.Float(0.2, 0.6)), append(betas, r.d.Float(0.2, 0.6))
	}
	r.With("activations", names)
	if explicit {
		r.With("activation_alpha", alphas).With("activation_beta", betas)
	}
	return r
}

// outputs checks a random choice of the node's outputs.
func (r recurrent) outputs() *ir.Value {
	chosen := r.d.Perm(1 + r.states)[:r.d.Int(1, 1+r.states)]
	for _, i := range chosen[1:] {
		r.d.Also(r.Out(i))
	}
	return r.Out(chosen[0])
}
