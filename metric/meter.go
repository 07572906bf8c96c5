package metric

import (
	"math"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxConfusionClasses is the most classes for which a confusion matrix can still be read.
const maxConfusionClasses = 100

// Meter scores batches. With float32 scores it allocates nothing.
type Meter struct {
	task     dataset.Task
	counting bool
	// Confusion counts decisions by [true][predicted] class since CountConfusion. It stays nil
	// unless each decision is among a few classes.
	Confusion [][]int64
}

// NewMeter returns a meter for a kind of target.
func NewMeter(task dataset.Task) *Meter { return &Meter{task: task} }

// CountConfusion starts an empty confusion matrix.
func (m *Meter) CountConfusion() { m.counting, m.Confusion = true, nil }

// Measure returns one batch's totals. Without scores that match the target, they hold only the loss.
func (m *Meter) Measure(result train.Result, target *tensor.Tensor) Totals {
	totals := Totals{Examples: float64(result.Examples), Loss: result.Loss * result.Terms, Terms: result.Terms}
	if result.Scores == nil || target == nil {
		return totals
	}
	scores := result.Scores.Float32s()
	switch {
	case m.task.Kind == dataset.Classes:
		m.measureClasses(&totals, scores, LayoutOf(result.Scores.Shape(), result.ClassAxis), target)
	case target.Len() != len(scores):
	case m.task.Kind == dataset.Binary:
		m.measureBinary(&totals, scores, target)
	case m.task.Kind == dataset.Values:
		for i, value := range target.Float32s() {
			totals.Error += math.Abs(float64(scores[i]) - float64(value))
		}
		totals.Values = float64(len(scores))
	}
	return totals
}

// measureClasses takes class numbers, or one-hot or soft labels, of which the likeliest counts.
func (m *Meter) measureClasses(totals *Totals, scores []float32, layout Layout, target *tensor.Tensor) {
	var soft []float32
	switch target.Len() {
	case layout.Positions:
	case len(scores):
		soft = target.Float32s()
	default:
		return
	}
	for position := range layout.Positions {
		var label int
		if soft != nil {
			label = layout.Best(soft, position)
		} else if label = int(target.At(position)); m.ignores(label) || label < 0 || label >= layout.Classes {
			continue
		}
		m.decide(totals, label, layout.Best(scores, position), layout.Classes)
	}
}

func (m *Meter) measureBinary(totals *Totals, logits []float32, target *tensor.Tensor) {
	for i, value := range target.Float32s() {
		if value == float32(int(value)) && m.ignores(int(value)) {
			continue
		}
		m.decide(totals, class(value >= 0.5), class(logits[i] > 0), 2)
	}
}

func (m *Meter) ignores(label int) bool {
	return m.task.IgnoreLabel != nil && int64(label) == *m.task.IgnoreLabel
}

func (m *Meter) decide(totals *Totals, label, predicted, classes int) {
	totals.Decisions++
	if label == predicted {
		totals.Correct++
	}
	if !m.counting || classes > maxConfusionClasses {
		return
	}
	if m.Confusion == nil {
		m.Confusion = make([][]int64, classes)
		for row := range m.Confusion {
			m.Confusion[row] = make([]int64, classes)
		}
	}
	if classes == len(m.Confusion) {
		m.Confusion[label][predicted]++
	}
}

func class(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
