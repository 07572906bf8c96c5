package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The names of the losses.
const (
	CrossEntropy = "cross_entropy"
	BCE          = "bce_with_logits"
	MSE          = "mse"
	L1           = "l1"
	Huber        = "huber"
	NextToken    = "next_token"
	Contrastive  = "contrastive"
	Output       = "output"
)

// What a loss's target means.
const (
	Classes = "classes"
	Binary  = "binary"
	Values  = "values"
	None    = "none"
)

// Kind is all that the project knows of one loss. The config, the data and the scores go by Target.
type Kind struct {
	Name, Target string
	// Curvature gives the expected second derivative by one score, of the likelihood that the loss
	// stands for. It is nil unless the loss has a term for each score.
	Curvature func(score float64) float64

	// build is nil for the loss that the model computes itself.
	build func(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error)
	// check, which may be nil, validates the settings that only this loss reads.
	check func(Settings) error
}

// kinds is the table of losses.
var kinds = []Kind{
	{Name: CrossEntropy, Target: Classes, build: crossEntropy},
	{Name: BCE, Target: Binary, Curvature: bernoulli, build: termsFunc(binaryTerms).elementwise},
	{Name: MSE, Target: Values, Curvature: gaussian, build: termsFunc(squaredTerms).elementwise},
	{Name: L1, Target: Values, Curvature: gaussian, build: termsFunc(absoluteTerms).elementwise},
	{Name: Huber, Target: Values, Curvature: gaussian, build: termsFunc(huberTerms).elementwise, check: checkDelta},
	{Name: NextToken, Target: Classes, build: nextToken},
	{Name: Contrastive, Target: Classes, build: crossEntropy},
	{Name: Output, Target: None},
}

// Names lists the losses.
func Names() []string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.Name
	}
	return names
}

// Find returns the zero Kind for a name that is not in the table.
func Find(name string) Kind {
	if at := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == name }); at >= 0 {
		return kinds[at]
	}
	return Kind{}
}

func gaussian(float64) float64 { return 1 }

func bernoulli(logit float64) float64 {
	p := 1 / (1 + math.Exp(-logit))
	return p * (1 - p)
}

func squaredTerms(_ Settings, scores Scores, target *ir.Value, _ tensor.DType) (terms, error) {
	residual := scores.Sub(target)
	return terms{losses: residual.Square(), slopes: residual, gain: 2}, nil
}

func absoluteTerms(_ Settings, scores Scores, target *ir.Value, _ tensor.DType) (terms, error) {
	residual := scores.Sub(target)
	return terms{losses: residual.Abs(), slopes: ir.Op("Sign", residual), gain: 1}, nil
}

func huberTerms(s Settings, scores Scores, target *ir.Value, _ tensor.DType) (terms, error) {
	residual := scores.Sub(target)
	clipped := ir.Op("Clip", residual, ir.Float(-s.Delta), ir.Float(s.Delta))
	return terms{losses: clipped.Mul(residual.Sub(clipped.Scale(0.5))), slopes: clipped, gain: 1}, nil
}

func checkDelta(s Settings) error {
	if !(s.Delta > 0) || s.Delta > math.MaxFloat32 {
		return fmt.Errorf("the Huber loss needs a positive, finite delta, got %v", s.Delta)
	}
	return nil
}

func binaryTerms(s Settings, scores Scores, target *ir.Value, targetType tensor.DType) (terms, error) {
	z := scores.Value
	target = target.Scale(1 - s.LabelSmoothing).Plus(s.LabelSmoothing / 2)
	positive, negative := target, ir.Float(1).Sub(target)
	t := terms{losses: ir.Op("Softplus", z).Sub(target.Mul(z)), slopes: z.Sigmoid().Sub(target), gain: 1, rule: &Rule{Max: 1, Ignored: s.IgnoreLabel}}
	t.logTerms = timesLog(positive, positive).Add(timesLog(negative, negative))

	if weights := s.ClassWeights; len(weights) > 0 {
		if len(weights) > 1 && (z.Rank() < 2 || len(weights) != z.Seen[z.Rank()-1]) {
			return terms{}, fmt.Errorf("under %s, class weights scale the positive terms: "+
				"give one, or one for each element of the last axis of %v; got %d",
				BCE, scores, len(weights))
		}
		positive = target.Mul(ir.Const(tensor.Vector(slices.Clone(weights)...)))
		total := positive.Add(negative)
		t.losses = positive.Mul(ir.Op("Softplus", z.Neg())).Add(negative.Mul(ir.Op("Softplus", z)))
		t.slopes = total.Mul(z.Sigmoid()).Sub(positive)
		t.logTerms = timesLog(positive, shareOf(positive, total)).Add(timesLog(negative, shareOf(negative, total)))
	}
	if t.logTerms.Like(z); !targetType.IsFloat() && s.LabelSmoothing == 0 {
		t.logTerms = nil // labels of 0 and 1 have no entropy
	}
	return t, nil
}
