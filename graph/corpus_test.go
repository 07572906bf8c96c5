package graph_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const corpusFolder = "../testdata/corpus"

// corpusCase is a PyTorch export, with one batch and PyTorch's own loss and gradients for it.
type corpusCase struct {
	Exporter       string
	Loss           graph.LossKind
	Output         string
	ClassAxis      *int `json:"class_axis"`
	Trainable      []string
	DisableDropout bool `json:"disable_dropout"`

	file, model     *graph.Model
	batch, expected batch
}

func corpusNames(t *testing.T) []string {
	var names []string
	for _, file := range must(filepath.Glob(filepath.Join(corpusFolder, "*", "case.json"))) {
		names = append(names, filepath.Base(filepath.Dir(file)))
	}
	if len(names) < 60 {
		t.Fatalf("the corpus has %d cases, want 60", len(names))
	}
	return names
}

func corpusTensors(name, file string) batch {
	return must(safetensors.Read(filepath.Join(corpusFolder, name, file+".safetensors"))).Tensors
}

func loadCase(name string) *corpusCase {
	c := &corpusCase{batch: corpusTensors(name, "batch"), expected: corpusTensors(name, "expected")}
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(corpusFolder, name, "case.json"))), c))
	c.file = must(graph.Open(filepath.Join(corpusFolder, name, "model.onnx")))
	if c.model = c.file; c.Exporter == "joint" {
		c.model = must(graph.FromGradientGraph(c.file, corpusTensors(name, "weights"), graph.GradientNames{}))
	}
	return c
}

func (c *corpusCase) request() graph.Request {
	return graph.Request{
		Pass: graph.PassGradient, Parameters: c.Trainable, Example: c.batch, NoDropout: c.DisableDropout,
		Loss: graph.Loss{Kind: c.Loss, Output: c.Output, ClassAxis: c.ClassAxis},
	}
}

func (c *corpusCase) matches(t *testing.T, got result) {
	t.Helper()
	nearNumber(t, "loss", got.loss, c.expected["loss"].At(0))
	for _, name := range c.Trainable {
		near(t, "gradient of "+name, got.gradients[name], c.expected["grad/"+name].Float32s())
	}
}

func TestCorpusMatchesPyTorch(t *testing.T) {
	for _, name := range corpusNames(t) {
		for forms, customOps := range map[string]bool{"standard": false, "custom": true} {
			t.Run(name+"/"+forms, func(t *testing.T) {
				c := loadCase(name)
				request := c.request()
				request.CustomOps = customOps
				got := run(t, c.model, compile(t, c.model, request), c.batch)
				c.matches(t, got)
				if output := c.expected["output"]; output != nil {
					near(t, "output", got.outputs[c.Output], output.Float32s())
				}
			})
		}
	}
}

// undecidable lists the parameters that an exporter has made look exactly like constants.
var undecidable = map[string][]string{
	"two_input-dynamo": {"exp"}, // a learned scalar, folded through Exp and left without a mark
}

func TestDefaultSelectionFindsTheParameters(t *testing.T) {
	for _, name := range corpusNames(t) {
		c := loadCase(name)
		chosen := must(c.model.Select(nil, nil))
		for _, w := range c.model.Weights() {
			want := slices.Contains(c.Trainable, w.Name) && !slices.Contains(undecidable[name], w.Name)
			if w.Trainable != want || slices.Contains(chosen, w.Name) != want {
				t.Errorf("%s: %q trains: %v (%s)", name, w.Name, w.Trainable, w.Reason)
			}
		}
		if want := len(c.Trainable) - len(undecidable[name]); len(chosen) != want {
			t.Errorf("%s: got %d parameters, want %d", name, len(chosen), want)
		}
	}
}

// Models often start a layer at zero, and the exporter does not mark a weight that it has folded.
func TestParametersThatStartAtZeroAreStillFound(t *testing.T) {
	for _, name := range corpusNames(t) {
		m, zeros := loadCase(name).model, batch{}
		want := must(m.Select(nil, nil))
		for _, weight := range want {
			zeros[weight] = filled(0, must(m.Value(weight)).Shape()...)
		}
		for _, w := range must(m.WithValues(zeros)).Weights() {
			// This class token, repeated for each row, is then exactly a constant's padding.
			if w.Trainable != slices.Contains(want, w.Name) && name+"/"+w.Name != "vit_fixed-dynamo/expand" {
				t.Errorf("%s: %q trains: %v (%s)", name, w.Name, w.Trainable, w.Reason)
			}
		}
	}
}

func TestWarnsOfMergedAndUntiedWeights(t *testing.T) {
	for name, want := range map[string]string{
		"trap_dedup-legacy": "merged", "trap_dedup-dynamo": "merged", "gpt-legacy": "untied", "gpt-dynamo": "untied",
		"gpt_unfolded-dynamo": "", "lstm-dynamo": "", "resnet_unfolded-legacy": "",
	} {
		c := loadCase(name)
		got := strings.Join(compile(t, c.model, c.request()).Warnings, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got the warnings %q, want one with %q", name, got, want)
		}
	}
}

// A run that resumes may start on any batch, and must still compute the same bits.
func TestOneProgramServesEveryBatchSize(t *testing.T) {
	for _, name := range corpusNames(t) {
		c := loadCase(name)
		if c.model.Inputs()[0].Shape[0] != tensor.Dynamic || c.Exporter == "legacy" && name != "lstm-legacy" {
			continue
		}
		request := c.request()
		request.CustomOps = true
		five := compile(t, c.model, request)
		request.Example = firstRows(c.batch, 2)
		if two := compile(t, c.model, request); !bytes.Equal(two.ONNX, five.ONNX) || !two.Fits(c.batch) {
			t.Errorf("%s: batches of 2 and 5 rows get different programs", name)
		}
		if five.Fits(firstRows(c.batch, 1)) {
			t.Errorf("%s: the general program claims a single row, which has a leaner one", name)
		}
	}
}
