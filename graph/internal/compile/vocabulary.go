package compile

import (
	"cmp"
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// largeVocabulary is the number of classes from which a batch's logits are worth avoiding.
	largeVocabulary = 1 << 12
	// sliceLogits is the most logits in a slice, unless that leaves it fewer positions than fewestPositions,
	// which repay reading the head's weights.
	sliceLogits, fewestPositions = 1 << 23, 64
)

// vocabularyLoss is the next-token loss without a batch's logits. A Scan takes a slice of the positions at a
// time through the head, the loss and back. It leaves out those whose label is ignored.
type vocabularyLoss struct {
	*objective
	head      *head
	positions *loss.Positions
}

// newVocabularyLoss returns nil if the request or the model does not allow it.
func (o *objective) newVocabularyLoss(scores loss.Scores) *vocabularyLoss {
	t, f := o.task, o.forward
	if !t.NoLogits || !t.Pass.hasLoss() || f.padding.rows != nil {
		return nil
	}
	positions := loss.ByPosition(t.Loss, scores, Target, f.example[Target])
	if positions == nil || scores.Shape[2] < largeVocabulary {
		return nil
	}
	h := findHead(scores.Value, f.trained)
	// Each slice adds to the whole gradient of a trained weight, which must not cost more than the slice.
	isLarge := func(weight *ir.Value) bool { return tensor.Elements(weight.Shape) > sliceLogits }
	if h == nil || t.Pass == Gradient && slices.ContainsFunc(h.trained, isLarge) {
		return nil
	}
	return &vocabularyLoss{o, h, positions}
}

// add puts the loss and the likeliest classes in the place of an output, and returns where the backward pass goes on.
func (l *vocabularyLoss) add(ctx context.Context, scores loss.Scores) ([]autodiff.Seed, error) {
	p, features := l.positions, l.head.features
	l.forward.outputs = slices.DeleteFunc(l.forward.outputs, func(output ir.Output) bool { return output.Name == scores.Name })
	l.addTarget(p.Target, scores)
	if err := l.addRowTerms(p.Objective, loss.Scores{Value: p.Target}); err != nil {
		return nil, err
	}
	l.report(p.Objective)

	cut := newSlicing(p.Kept, max(sliceLogits/scores.Shape[2], fewestPositions))
	sliced := []*ir.Value{cut.take(features.Flatten(2)), cut.take(p.Labels.ReshapeTo(-1))}
	var sums []*ir.Value
	if l.task.Pass == Gradient {
		sliced = append(sliced, cut.take(p.Gradient.ReshapeTo(-1)).Mul(cut.real))
		for _, weight := range l.head.trained {
			sums = append(sums, ir.ZerosLike(weight))
		}
	}
	body, err := l.slice(ctx)
	if err != nil {
		return nil, err
	}
	results := ir.NewNode("Scan", slices.Concat(sums, sliced)...).With("body", body).With("num_scan_inputs", len(sliced)).Outs(len(body.Outputs))
	sums, results = results[:len(sums)], results[len(sums):]
	p.Losses.Become(cut.putBack(results[0].ReshapeTo(-1)).Mul(p.Kept))
	l.draft.Best = l.draft.result("best", scores.Name, cut.putBack(results[1].ReshapeTo(-1)).Mul(p.Kept).Cast(tensor.Int64))
	if l.task.Pass != Gradient {
		return []autodiff.Seed{{Value: features}}, nil
	}
	seeds := []autodiff.Seed{{Value: features, Gradient: cut.putBack(results[2].Flatten(2)).Mul(p.Kept.Unsqueeze(2))}}
	for i, weight := range l.head.trained {
		seeds = append(seeds, autodiff.Seed{Value: weight, Gradient: sums[i]})
	}
	return seeds, nil
}

// slice returns the body of the Scan. It takes features and labels, and gives losses and the likeliest classes.
// In training it also takes each loss's factor and gives the features' gradient, and its state sums the weights' gradients.
func (l *vocabularyLoss) slice(ctx context.Context) (*ir.Body, error) {
	vector := func(name string, dtype tensor.DType) *ir.Value { return ir.Input(name, dtype, []int{tensor.Dynamic}) }
	width := l.head.features.Shape[2]
	features, labels := ir.Input("onnxtrain/features", tensor.Float32, []int{tensor.Dynamic, width}), vector("labels", tensor.Int64)
	features.Example = tensor.MustNew(make([]float32, probeRows*width), probeRows, width)
	logits := l.head.body().Inline([]*ir.Value{features}, nil)[0]
	g := &ir.Graph{Inputs: append([]*ir.Value{features}, l.head.trained...), Outputs: []ir.Output{{Value: logits}}, Opsets: l.forward.g.Opsets}
	engine, err := autodiff.Prepare(ctx, blame.Runtime{Runtime: l.task.runtime}, l.task.model.Table, g, l.forward.engine.Mode())
	if err != nil {
		return nil, err
	}
	ofRows := loss.OfRows
	if engine.Mode().CustomOps {
		ofRows = custom.CrossEntropy
	}
	inputs, outputs := []*ir.Value{features, labels}, make([]*ir.Value, 2)
	if l.task.Pass != Gradient {
		outputs[0], outputs[1], _ = ofRows(logits, labels, nil)
		outputs[0].Facts, outputs[1].Facts = vector("", tensor.Float32).Facts, vector("", tensor.Float32).Facts
		engine.SpeedUp(ctx, logits)
		return simplifiedBody(inputs, outputs), nil
	}

	factors := vector("factors", tensor.Float32)
	losses, best, slopes := ofRows(logits, labels, factors)
	gradients, err := engine.Backward(ctx, autodiff.Request{Seeds: []autodiff.Seed{{Value: logits, Gradient: slopes}}, Weights: g.Inputs})
	if err != nil {
		return nil, err
	}
	if len(engine.Blockers) > 0 {
		return nil, Blocked(engine.Blockers)
	}
	var before, after []*ir.Value
	for i, weight := range l.head.trained {
		sum := ir.Input("sum", tensor.Float32, weight.Shape)
		before, after = append(before, sum), append(after, sum.Add(cmp.Or(gradients[1+i].Dense, ir.Float(0))).Like(sum))
	}
	return simplifiedBody(slices.Concat(before, inputs, []*ir.Value{factors}), append(after, losses.Like(factors), best.Like(factors), gradients[0].Dense)), nil
}

func simplifiedBody(inputs, outputs []*ir.Value) *ir.Body {
	g := &ir.Graph{Inputs: inputs}
	for _, v := range outputs {
		g.Outputs = append(g.Outputs, ir.Output{Value: v})
	}
	custom.Simplify(g)
	return ir.NewBody(inputs, outputs)
}

// slicing deals the positions that count into slices of equal size.
type slicing struct {
	// chosen is [slices, size], and holds flat positions. Real is 0 where one only fills a slice up, and else 1.
	chosen, real *ir.Value
	// places has the shape of the batch's positions, and holds each one's flat place in chosen, if it has any.
	places *ir.Value
}

func newSlicing(kept *ir.Value, largest int) slicing {
	flat := kept.ReshapeTo(-1)
	counted := ir.Op("NonZero", flat).Squeeze(0)
	count := counted.Dim(0)
	parts := func(size *ir.Value) *ir.Value { return count.Add(size).Sub(ir.Ints(1)).Div(size).Max(ir.Ints(1)) }
	number := parts(ir.Ints(largest))
	size := parts(number)
	shape, padding := ir.Concat(0, number, size), ir.Concat(0, ir.Ints(0), number.Mul(size).Sub(count))
	return slicing{
		chosen: ir.Op("Pad", counted, padding).Reshape(shape),
		real:   ir.Op("Pad", ir.Full(count, 1), padding).Reshape(shape),
		places: ir.Op("CumSum", flat.Cast(tensor.Int64), ir.Int(0)).Sub(ir.Int(1)).Reshape(kept.Dims()),
	}
}

// take returns the slices of a value that has a row for each position.
func (s slicing) take(v *ir.Value) *ir.Value { return v.Gather(0, s.chosen) }

// putBack undoes take, from slices that have been joined. A position that does not count gets another's row.
func (s slicing) putBack(v *ir.Value) *ir.Value { return v.Gather(0, s.places) }
