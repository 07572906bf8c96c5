package normalize_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/normalize"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type draw = gradcheck.Draw

// TestUpgrades compares each upgraded graph, and its gradient, with ONNX Runtime's run of the old form.
func TestUpgrades(t *testing.T) {
	image := func(d *draw) *ir.Value { return d.Weight(d.Batch(), 2, 4, 6) }
	on := func(op string, attributes map[string]any, inputs ...*ir.Value) gradcheck.Case {
		return func(d *draw) *ir.Value {
			y := ir.Op(op, append([]*ir.Value{image(d)}, inputs...)...)
			y.Producer.Attributes = attributes
			return y
		}
	}
	type set = map[string]any
	for name, c := range map[string]struct {
		opset int
		draw  gradcheck.Case
	}{
		"Affine":                           {8, on("Affine", set{"alpha": 2.0, "beta": 1.0})},
		"Clip":                             {10, on("Clip", set{"max": 0.5})},
		"Crop":                             {8, on("Crop", set{"border": []int{1, 2, 0, 1}})},
		"Crop to a size":                   {8, on("Crop", set{"border": []int{1, 0, 0, 0}, "scale": []int{2, 3}})},
		"Dropout":                          {9, on("Dropout", set{"ratio": 0.5})},
		"ImageScaler":                      {8, on("ImageScaler", set{"scale": 0.5, "bias": []float64{1, 2}})},
		"LogSoftmax":                       {12, on("LogSoftmax", set{"axis": 3})},
		"MeanVarianceNormalization":        {8, on("MeanVarianceNormalization", set{"across_channels": 0, "normalize_variance": 1})},
		"MeanVarianceNormalization across": {8, on("MeanVarianceNormalization", set{"across_channels": 1, "normalize_variance": 0})},
		"Pad":                              {10, on("Pad", set{"pads": []int{0, 0, 1, 2, 0, 1, 0, 1}, "value": 1.5})},
		"ParametricSoftplus":               {8, on("ParametricSoftplus", set{"alpha": 2.0, "beta": 0.5})},
		"ReduceMean":                       {17, on("ReduceMean", set{"axes": []int{-1, 1}, "keepdims": 0})},
		"ReduceSum":                        {12, on("ReduceSum", set{"axes": []int{2}})},
		"Resize down":                      {10, on("Resize", nil, ir.Floats(1, 1, 0.8, 0.7))},
		"Resize linear":                    {10, on("Resize", set{"mode": "linear"}, ir.Floats(1, 1, 1.5, 0.5))},
		"Resize with no roi":               {11, on("Resize", nil, ir.Floats(), ir.Floats(1, 1, 1.5, 2))},
		"Resize as TensorFlow":             {11, on("Resize", set{"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}, ir.Floats(), ir.Floats(1, 1, 1.5, 2))},
		"Scale":                            {8, on("Scale", set{"scale": 3.0})},
		"ScaledTanh":                       {8, on("ScaledTanh", set{"alpha": 2.0, "beta": 0.5})},
		"Slice":                            {9, on("Slice", set{"starts": []int{1, -3}, "ends": []int{3, 99}, "axes": []int{2, 3}})},
		"Softmax":                          {12, on("Softmax", nil)},
		"Unsqueeze":                        {12, on("Unsqueeze", set{"axes": []int{1, -1}})},
		"Upsample":                         {7, on("Upsample", set{"scales": []float64{1, 1, 2, 1.5}})},
		"Upsample linear":                  {9, on("Upsample", set{"mode": "linear"}, ir.Floats(1, 1, 2, 3))},
		"DFT":                              {17, func(d *draw) *ir.Value { return ir.Op("DFT", d.Weight(d.Batch(), 3, 4, 2)) }},
		"Softmax of columns":               {9, func(d *draw) *ir.Value { return ir.Op("Softmax", d.Weight(d.Batch(), 3, 1, 1)) }},
		"Squeeze":                          {12, func(d *draw) *ir.Value { return ir.Op("Squeeze", d.Weight(d.Batch(), 1)).With("axes", []int{1}) }},
		"Split":                            {12, func(d *draw) *ir.Value { return ir.NewNode("Split", image(d)).With("axis", 3).Outs(3)[1] }},
		"TopK":                             {9, func(d *draw) *ir.Value { return ir.NewNode("TopK", image(d)).With("k", 2).Outs(2)[0] }},
		"Scatter":                          {10, func(d *draw) *ir.Value { return ir.Op("Scatter", d.Weight(4), d.Indices(0, 3, 2), d.Weight(2)) }},
		"GridSample": {16, func(d *draw) *ir.Value {
			return ir.Op("GridSample", image(d), d.Data(-1, 1, d.Batch(), 2, 2, 2)).With("mode", gradcheck.Pick(d, "bilinear", "bicubic"))
		}},
		"RoiAlign": {10, func(d *draw) *ir.Value {
			return ir.Op("RoiAlign", image(d), ir.Floats(0.3, 0.2, 4, 3).ReshapeTo(1, 4), ir.Ints(0)).With("sampling_ratio", 2)
		}},
		"Scan": {8, func(d *draw) *ir.Value {
			state, item := ir.Input("state", tensor.Float32, []int{2}), ir.Input("item", tensor.Float32, []int{2})
			next := state.Mul(d.Weight(2)).Add(item).Tanh().Like(state)
			body := ir.NewBody([]*ir.Value{state, item}, []*ir.Value{next, next.Neg().Like(state)})
			scan := ir.NewNode("Scan", nil, d.Weight(2, 2), d.Weight(2, 3, 2)).With("body", body).With("num_scan_inputs", 1)
			d.Also(scan.With("directions", d.Ints(1, 0, 1)).Out(1))
			return scan.Out(0)
		}},
		"BatchNormalization": {7, func(d *draw) *ir.Value {
			shape, spatial := []int{2}, gradcheck.Pick(d, 1, 0)
			if spatial == 0 {
				shape = []int{2, 4, 6}
			}
			mean, variance := d.Constant(-1, 1, shape...), d.Constant(0.5, 2, shape...)
			return ir.Op("BatchNormalization", image(d), d.Weight(shape...), d.Weight(shape...), mean, variance).With("spatial", spatial)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			gradcheck.Run(t, func(d *draw) *ir.Value {
				d.Opset = c.opset
				return c.draw(d)
			})
		})
	}
}

// TestFormsThatTheRuntimeLacks holds values worked out from the operators' definitions.
func TestFormsThatTheRuntimeLacks(t *testing.T) {
	x := ir.Const(tensor.MustNew([]float32{-1, 1, -2, 2}, 1, 2, 2))
	four := ir.Const(tensor.MustNew([]float32{-1, 1, -2, 2}, 1, 4, 1))
	for name, c := range map[string]struct {
		opset int
		y     *ir.Value
		want  []float32
	}{
		"broadcast from an axis": {6, x.Add(ir.Floats(10, 20)).With("broadcast", 1).With("axis", 1), []float32{9, 11, 18, 22}},
		"slopes by channel":      {6, ir.Op("PRelu", x, ir.Floats(0.5, 2)), []float32{-0.5, 1, -4, 2}},
		"scales by group": {
			18, ir.Op("GroupNormalization", four, ir.Floats(2, 3), ir.Floats(0, 10)).With("num_groups", 2), []float32{-2, 2, 7, 13},
		},
		"float16": {13, x.Cast(tensor.Float16).Add(ir.Floats(1e-4).Cast(tensor.Float16)), []float32{-0.9999, 1.0001, -1.9999, 2.0001}},
	} {
		model, _, err := ir.Encode(read(t, c.opset, c.y), 0)
		if err != nil {
			t.Fatal(err)
		}
		got, err := orttest.Runtime(t).Run(t.Context(), model, nil)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if err := gradcheck.Close(tensor.Vector(got["out0"].Float32s()...), tensor.Vector(c.want...), 1e-5); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func read(t *testing.T, opset int, y *ir.Value) *ir.Graph {
	t.Helper()
	model, err := gradcheck.Model(opset, nil, []*ir.Value{y})
	if err != nil {
		t.Fatal(err)
	}
	g, err := normalize.Read(model)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestNarrowKeepsMasksFinite(t *testing.T) {
	got := normalize.Narrow(tensor.Vector(-math.MaxFloat64, math.Inf(-1), 0.5)).Float32s()
	if want := []float32{-math.MaxFloat32, float32(math.Inf(-1)), 0.5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefusals(t *testing.T) {
	x := ir.Floats(1, 2)
	for want, c := range map[string]struct {
		opset int
		y     *ir.Value
	}{
		"the oldest supported is 6": {5, x.Neg()},
		"lacks input 1":             {6, ir.Op("PRelu", x)},
		"does not fit its inputs":   {8, ir.Op("Scan", nil, x)},
		"it has no scales":          {9, ir.Op("Upsample", x)},
		"border of 4":               {8, ir.Op("Crop", x)},
	} {
		model, err := gradcheck.Model(c.opset, nil, []*ir.Value{c.y})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := normalize.Read(model); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
