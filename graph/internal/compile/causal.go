package compile

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// answer is a place in the example whose label is the next token of an input.
type answer struct {
	input         string
	row, position int
}

// findAnswer returns the last such place, of an input in which every label is the next token.
func (t *task) findAnswer() (found answer, ok bool) {
	target := t.conformed[Target]
	for _, input := range t.inputs {
		ids := t.conformed[input.Name]
		if ids.DType().IsFloat() || len(ids.Shape()) != 2 || !slices.Equal(ids.Shape(), target.Shape()) {
			continue
		}
		length := ids.Shape()[1]
		for i := range target.Len() {
			if label := target.At(i); label >= 0 && i%length < length-1 && (t.Loss.IgnoreLabel == nil || label != float64(*t.Loss.IgnoreLabel)) {
				if found, ok = (answer{input.Name, i / length, i % length}), label == ids.At(i+1); !ok {
					break
				}
			}
		}
		if ok {
			return found, true
		}
	}
	return answer{}, false
}

// checkCausal refuses to teach the next token to a model that can read it. It changes one token of the example,
// and sees whether the scores before it move. A model that it cannot try in this way passes.
func checkCausal(ctx context.Context, t *task, mode autodiff.Mode, output string) error {
	if t.Loss.Kind != loss.NextToken || t.Pass != Gradient || len(t.Tracked) > 0 {
		return nil
	}
	at, ok := t.findAnswer()
	if !ok {
		return nil
	}
	example, first := t.conformed, max(at.position+2-probeTokens, 0)
	if short := t.withTokens(example, ir.Span(first, at.position+2)); short != nil {
		example, at.position = short, at.position-first
	}
	scores, err := t.scoresOfTwins(ctx, mode, example, at, output)
	if err != nil || scores[0] == nil || len(scores[0].Shape()) != 2 || batch.Rows(scores[0]) != example[at.input].Shape()[1] {
		return ctx.Err()
	}
	moved := func(position int) (distance float64) {
		classes := scores[0].Shape()[1]
		for i := position * classes; i < (position+1)*classes; i++ {
			distance += math.Abs(scores[0].At(i) - scores[1].At(i))
		}
		return distance
	}
	const rounding = 1e-4
	if moved(at.position) > rounding*moved(at.position+1) {
		return blame.Input("the model is not causal: its scores at one position change with the token after it, so %s would only teach it "+
			"to copy that token; use a model that looks only back, or a loss for labels that the input does not give away", loss.NextToken)
	}
	return nil
}

// scoresOfTwins returns an output for one row of the example, as it is and with another token for the answer.
// Both share a run where the model allows, since a model that quantises its values does so by the range of all.
func (t *task) scoresOfTwins(ctx context.Context, mode autodiff.Mode, example batch.Batch, at answer, output string) (scores [2]*tensor.Tensor, err error) {
	g, err := read(rewrite.Inference(t.proto))
	if err != nil || g.Output(output) == nil {
		return scores, err
	}
	lookUpInPlace(g)
	g.Outputs = []ir.Output{{Name: "onnxtrain/scores", Value: g.Output(output)}}
	rows := cmp.Or(max(g.Value(at.input).Shape[0], 0), len(scores))
	quantizes := func(node *ir.Node) bool { return strings.HasPrefix(node.Op, "DynamicQuantize") }
	if rows == 1 && slices.ContainsFunc(g.Nodes(), quantizes) {
		return scores, nil
	}
	autodiff.UseStandIns(t.model.Table, mode, g.Roots()...)
	model, inputs, err := ir.Encode(g, autodiff.InlineLimit)
	if err != nil {
		return scores, err
	}
	for twin := 0; twin < len(scores); twin += rows {
		twins := batch.Batch{}
		for name, value := range example {
			if twins[name] = value; len(value.Shape()) > 0 && batch.Rows(value) == batch.Rows(example[at.input]) {
				twins[name] = batch.Take(value, 0, slices.Repeat([]int{at.row}, rows))
			}
		}
		if twin+rows > 1 {
			twins[at.input] = withOtherToken(twins[at.input], 1-twin, at.position+1)
		}
		batch.Feed(g, twins)
		for _, input := range g.Inputs {
			inputs[input.Name] = input.Example
		}
		results, err := t.runtime.Run(ctx, model, inputs)
		if err != nil {
			return scores, err
		}
		for row := range min(rows, len(scores)) {
			result := results[g.Outputs[0].Name]
			if result == nil || len(result.Shape()) != 3 {
				return [2]*tensor.Tensor{}, nil
			}
			scores[twin+row], _ = batch.Take(result, 0, []int{row}).Reshape(result.Shape()[1:]...) // one row has that many
		}
	}
	return scores, nil
}

// withOtherToken returns ids in which one is its neighbour in the vocabulary.
func withOtherToken(ids *tensor.Tensor, row, position int) *tensor.Tensor {
	values := ir.IntsOf(ids)
	token := &values[row*ids.Shape()[1]+position]
	*token = max(*token-1, 1-*token)
	other, _ := ir.Ints(values...).Const.Convert(ids.DType()) // they came from that type and shape
	other, _ = other.Reshape(ids.Shape()...)
	return other
}
