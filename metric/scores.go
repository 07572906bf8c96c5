// Package metric scores a model's predictions. Epochs, streams and services all use its [Scorer].
//
//	Target     Scores besides the loss
//	classes    accuracy, macro_f1, and auc if there are two classes
//	binary     accuracy, macro_f1, auc
//	values     mae, rmse
//
// The definitions are scikit-learn's. Macro-F1 averages over the classes that were true or predicted
// at least once. A binary target of the shape [rows, labels] with several labels averages each label's
// F1 and AUC, except that over 100 labels share one AUC. Any other binary target is a problem of two classes.
//
// AUC is exact up to 1,000 positives and as many negatives. Beyond that it comes from their
// quantiles, typically to within 0.0001, however large or close together the logits are.
package metric

import (
	"fmt"
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
)

// The names of the scores.
const (
	Loss     = "loss"
	Accuracy = "accuracy"
	MacroF1  = "macro_f1"
	AUC      = "auc"
	MAE      = "mae"
	RMSE     = "rmse"
)

// Names lists every score, in the order in which they are shown.
func Names() []string { return []string{Loss, Accuracy, MacroF1, AUC, MAE, RMSE} }

// Applies reports whether a kind of target has the named score. Classes is the number of classes,
// or 0 if that is unknown or there are none.
func Applies(name string, kind graph.TargetKind, classes int) bool {
	switch name {
	case Loss:
		return true
	case Accuracy, MacroF1:
		return kind == graph.TargetClasses || kind == graph.TargetBinary
	case AUC:
		return kind == graph.TargetBinary || kind == graph.TargetClasses && (classes == 0 || classes == 2)
	case MAE, RMSE:
		return kind == graph.TargetValues
	}
	return false
}

// Better reports whether a beats b by more than margin, for the named score.
func Better(name string, a, b, margin float64) bool {
	if name == Accuracy || name == MacroF1 || name == AUC {
		return a > b+margin
	}
	return a < b-margin
}

// Scores holds scores by name. It has only those that apply, and no AUC until both classes have occurred.
type Scores map[string]float64

// String gives the scores as in "loss 0.0712  accuracy 0.9805".
func (s Scores) String() string {
	var parts []string
	for _, name := range Names() {
		if value, ok := s[name]; ok {
			parts = append(parts, name+" "+format(value))
		}
	}
	return strings.Join(parts, "  ")
}

func format(value float64) string {
	if size := math.Abs(value); size != 0 && (size < 1e-3 || size >= 1e6) {
		return fmt.Sprintf("%.2e", value)
	}
	return fmt.Sprintf("%.4f", value)
}
