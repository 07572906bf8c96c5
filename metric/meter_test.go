package metric

import (
	"reflect"
	"testing"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func TestMeasure(t *testing.T) {
	padding := int64(2)
	classes := dataset.Task{Kind: dataset.Classes}
	// Along axis 1 the best classes are 1, 0, 1, 2. Along axis 2 they are 1, 0, 0 and 1, 0, 1.
	scores := tensor.MustNew([]float32{0, 9, 5, 1, 2, 0, 0, 1, 7, 2, 3, 4}, 2, 3, 2)
	pairs := tensor.MustNew([]float32{2, -1, 0.25, 3}, 2, 2)
	for name, test := range map[string]struct {
		task           dataset.Task
		scores, target *tensor.Tensor
		axis           int
		want           Scores
	}{
		"classes in the middle": {classes, scores, tensor.MustNew([]int64{1, 0, 1, 0}, 2, 2), 1, Scores{Accuracy: 0.75}},
		"classes last":          {classes, scores, tensor.MustNew([]int32{1, 0, 0, 0, 1, 0}, 2, 3), 2, Scores{Accuracy: 0.5}},
		"an ignored label": {
			dataset.Task{Kind: dataset.Classes, IgnoreLabel: &padding},
			scores, tensor.MustNew([]int64{1, 2, 0, 2}, 2, 2), 1, Scores{Accuracy: 0.5},
		},
		"a column of labels": {classes, pairs, tensor.MustNew([]float32{0, 1}, 2, 1), 1, Scores{Accuracy: 1}},
		"soft labels":        {classes, pairs, tensor.MustNew([]float32{0.6, 0.4, 0.9, 0.1}, 2, 2), 1, Scores{Accuracy: 0.5}},
		"logits":             {dataset.Task{Kind: dataset.Binary}, pairs, tensor.Vector[float32](1, 0, 1, 0), 0, Scores{Accuracy: 0.75}},
		"values":             {dataset.Task{Kind: dataset.Values}, pairs, tensor.Vector[float64](3, 1, 0.25, 0), 0, Scores{MAE: 1.5}},
		"no scores":          {classes, nil, tensor.Vector[int64](0, 1), 0, Scores{}},
	} {
		result := train.Result{Loss: 7, Terms: 4, Scores: test.scores, ClassAxis: test.axis}
		test.want[Loss] = 7
		if got := NewMeter(test.task).Measure(result, test.target).Scores(); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestBatchesCountByTheirSize(t *testing.T) {
	meter := NewMeter(dataset.Task{Kind: dataset.Classes})
	meter.CountConfusion()
	three := meter.Measure(train.Result{
		Loss: 1, Terms: 3, ClassAxis: 1, Scores: tensor.MustNew([]float32{1, 0, 1, 0, 0, 1}, 3, 2),
	}, tensor.Vector[int64](0, 0, 1))
	one := meter.Measure(train.Result{
		Loss: 5, Terms: 1, ClassAxis: 1, Scores: tensor.MustNew([]float32{1, 0}, 1, 2),
	}, tensor.Vector[int64](1))
	if got := three.Add(one).Scores().String(); got != "loss 2.0000  accuracy 0.7500" {
		t.Errorf("got %s", got)
	}
	if got := three.Add(one).Sub(three); got != one {
		t.Errorf("got %+v, want %+v", got, one)
	}
	if want := [][]int64{{2, 0}, {1, 1}}; !reflect.DeepEqual(meter.Confusion, want) {
		t.Errorf("the confusion is %v, want %v", meter.Confusion, want)
	}
}

func TestMeasuringAllocatesNothing(t *testing.T) {
	meter, target := NewMeter(dataset.Task{Kind: dataset.Classes}), tensor.Vector[int64](1)
	result := train.Result{Loss: 1, Terms: 1, ClassAxis: 1, Scores: tensor.MustNew([]float32{1, 0}, 1, 2)}
	var totals Totals
	if n := testing.AllocsPerRun(10, func() { totals = totals.Add(meter.Measure(result, target)) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}
