package graph

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
)

// LossKind names a loss function.
type LossKind string

// The loss functions. Each is a mean over its terms, as in PyTorch.
const (
	LossCrossEntropy LossKind = "cross_entropy"
	LossMSE          LossKind = "mse"
	LossL1           LossKind = "l1"
	LossHuber        LossKind = "huber"
	LossBCE          LossKind = "bce_with_logits"
	// LossNextToken is a language model's cross-entropy. The target holds the token that follows each
	// position, or -100. Package data makes that from text, or from labels that equal the inputs.
	LossNextToken LossKind = "next_token"
	// LossContrastive draws the embeddings of a pair together, and apart from the batch's other pairs.
	// Rows 2i and 2i+1 are a pair, and the target holds the row of each one's partner. An output of
	// [rows, tokens, features] is averaged under the input that has "mask" in its name.
	LossContrastive LossKind = "contrastive"
	// LossOutput minimises an output that the model computes itself.
	LossOutput LossKind = "output"
)

// LossKinds lists the loss functions.
func LossKinds() []LossKind {
	var kinds []LossKind
	for _, name := range loss.Names() {
		kinds = append(kinds, LossKind(name))
	}
	return kinds
}

// Target says what the loss's target means. It is empty for a kind that is not one of [LossKinds].
func (k LossKind) Target() TargetKind { return TargetKind(loss.Find(string(k)).Target) }

// Curvature returns the function that gives the Fisher information of one score. It is nil unless
// the loss has a term for each score, which those of [TargetClasses] and [TargetNone] do not.
func (k LossKind) Curvature() func(score float64) float64 { return loss.Find(string(k)).Curvature }

// Loss says what training minimises. The zero value is no loss.
type Loss struct {
	Kind LossKind
	// Output names the model's output that the loss applies to. If it is empty, the only one that
	// fits the target is taken, or else the choice of [Model.ScoredOutput].
	Output string

	// ClassAxis is the axis of the classes under cross-entropy. Negative values count from the end.
	// With nil, a final Softmax or the target's shape settles it.
	ClassAxis *int
	// ClassWeights scales each class's terms. Under [LossBCE] it weighs the positive terms, with one
	// value for each element of the last axis, as PyTorch's pos_weight does.
	ClassWeights []float32
	// LabelSmoothing, from 0 to 1, is the share of the target that is spread evenly over the classes.
	LabelSmoothing float64
	// IgnoreLabel is a label whose terms count for nothing, such as that of padding.
	IgnoreLabel *int64

	// Delta is the error at which [LossHuber] turns from quadratic to linear.
	Delta float64
}

// CrossEntropy compares logits with class indices, or with one-hot or soft targets.
func CrossEntropy() Loss { return Loss{Kind: LossCrossEntropy} }

// BCEWithLogits compares each logit with a target from 0 to 1.
func BCEWithLogits() Loss { return Loss{Kind: LossBCE} }

// MSE is the mean squared error.
func MSE() Loss { return Loss{Kind: LossMSE} }

// L1 is the mean absolute error.
func L1() Loss { return Loss{Kind: LossL1} }

// Huber is half the squared error up to delta, and linear beyond it.
func Huber(delta float64) Loss { return Loss{Kind: LossHuber, Delta: delta} }

// ModelLoss minimises the mean of the named output. The name may be empty if there is only one.
func ModelLoss(output string) Loss { return Loss{Kind: LossOutput, Output: output} }
