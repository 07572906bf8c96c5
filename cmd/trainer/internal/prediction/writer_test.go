package prediction

import (
	"errors"
	"math"
	"strings"
	"testing"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func model(kind graph.TargetKind, schema dataset.Schema) Model {
	task := dataset.Task{Kind: kind, Output: tensor.Spec{Name: "out"}}
	return Model{Task: task, Schema: func() *dataset.Schema { return &schema }}
}

func TestAnswers(t *testing.T) {
	ln3, nan := float32(math.Log(3)), float32(math.NaN())
	logits, probabilities := []float32{0, ln3, ln3, 0}, []float32{0.25, 0.75, 0.75, 0.25}
	labelled, columns := dataset.Schema{Labels: []string{"=A1", "b,c"}}, dataset.Schema{Targets: []string{"u", "v"}}
	const choices = "prediction,probability\n\"b,c\",0.75\n'=A1,0.75\n"
	for name, test := range map[string]struct {
		model  Model
		style  Style
		values []float32
		shape  []int
		files  []string
		want   string
	}{
		"logits":        {model: model(graph.TargetClasses, labelled), values: logits, shape: []int{2, 2}, want: choices},
		"trailing ones": {model: model(graph.TargetClasses, labelled), values: logits, shape: []int{2, 2, 1, 1}, want: choices},
		"one logit":     {model: model(graph.TargetBinary, labelled), values: []float32{ln3, -ln3}, shape: []int{2}, want: choices},
		"tokens": {
			model: model(graph.TargetClasses, dataset.Schema{}), values: logits, shape: []int{1, 2, 2},
			want: "prediction_0,probability_0,prediction_1,probability_1\n1,0.75,0,0.75\n",
		},
		"every probability": {
			model: model(graph.TargetClasses, labelled), style: Style{Format: JSONLines, Probabilities: true},
			values: logits[2:], shape: []int{1, 2},
			want: `{"prediction":"=A1","probability":0.75,"probability_=A1":0.75,"probability_b,c":0.25}` + "\n",
		},
		"values by column": {
			model: model(graph.TargetValues, columns), style: Style{Format: TSV},
			values: []float32{-1.5, 0.1}, shape: []int{1, 2}, files: []string{"@a.png"},
			want: "file\tprediction_u\tprediction_v\n'@a.png\t-1.5\t0.1\n",
		},
		"JSON has no NaN": {
			model: model(graph.TargetValues, dataset.Schema{}), style: Style{Format: JSON}, values: []float32{nan, 1e10}, shape: []int{2},
			want: "[\n{\"prediction\":null},\n{\"prediction\":1e+10}\n]\n",
		},
		"raw": {
			model: model(graph.TargetClasses, labelled), style: Style{Raw: true}, values: probabilities, shape: []int{2, 2},
			want: "out_0,out_1\n0.25,0.75\n0.75,0.25\n",
		},
	} {
		var text strings.Builder
		w := NewWriter(&text, test.style, test.model)
		outputs := map[string]*tensor.Tensor{"out": tensor.MustNew(test.values, test.shape...), "loss": tensor.Scalar[float32](1)}
		if err := w.Write(outputs, test.shape[0], test.files); err != nil {
			t.Fatal(err)
		}
		if err := w.Close(); err != nil || text.String() != test.want {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", name, err, &text, test.want)
		}
	}
}

func TestOneValueIsNoChoiceOfClass(t *testing.T) {
	w := NewWriter(new(strings.Builder), Style{}, model(graph.TargetClasses, dataset.Schema{}))
	err := w.Write(map[string]*tensor.Tensor{"out": tensor.MustNew([]float32{1, 2}, 2, 1)}, 2, nil)
	if err == nil || !strings.Contains(err.Error(), "graph.Loss.Kind") {
		t.Errorf("got %v, want advice to set loss.kind", err)
	}
}

func TestSkippedRowsKeepTheirPlace(t *testing.T) {
	for format, want := range map[Format]string{
		CSV:       "prediction NA 1 NA NA 2 NA",
		JSONLines: "null 1 null null 2 null",
	} {
		var text strings.Builder
		w := NewWriter(&text, Style{Format: format}, model(graph.TargetValues, dataset.Schema{}))
		w.Skip([]int{0, 2, 3, 5})
		err := errors.Join(w.Write(map[string]*tensor.Tensor{"out": tensor.Vector[float32](1, 2)}, 2, nil), w.Close())
		got := strings.NewReplacer(`{"prediction":`, "", "}", "", "\n", " ").Replace(text.String())
		if err != nil || got != want+" " {
			t.Errorf("%s: got %q and %v, want %q", format, got, err, want)
		}
	}
}

func TestAScalarAnswersForOneRow(t *testing.T) {
	for want, style := range map[string]Style{"prediction\n2.5\n": {}, "out\n2.5\n": {Raw: true}} {
		var text strings.Builder
		w := NewWriter(&text, style, model(graph.TargetValues, dataset.Schema{}))
		outputs := map[string]*tensor.Tensor{"out": tensor.Scalar[float32](2.5), "loss": tensor.Scalar[float32](1)}
		if err := errors.Join(w.Write(outputs, 1, nil), w.Close()); err != nil || text.String() != want {
			t.Errorf("got %q and %v, want %q", &text, err, want)
		}
	}
}
