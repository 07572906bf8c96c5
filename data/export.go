package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// lossKey is the metadata that holds a [storedLoss].
const lossKey = "onnxtrain.loss"

// storedLoss is what an export remembers of its loss. Each value is a YAML scalar.
type storedLoss struct {
	Kind        string `json:"loss.kind"`
	Output      string `json:"loss.output"`
	IgnoreLabel string `json:"loss.ignore_label,omitempty"`
	ClassAxis   string `json:"loss.class_axis,omitempty"`
	Delta       string `json:"loss.delta,omitempty"`
}

// Describe returns the model with the schema and the task's loss in its metadata. Saved, that is an
// export which [NewCodec] and [NewTask] need nothing else to use.
func (t Task) Describe(model *graph.Model, schema *Schema) *graph.Model {
	stored := storedLoss{Kind: string(t.Loss.Kind), Output: strconv.Quote(t.Loss.Output)}
	if t.Kind == graph.TargetValues && t.Loss.Kind.Target() != t.Kind {
		stored.Kind = string(graph.LossMSE) // a gradient graph's loss has no kind of its own
	}
	if t.Loss.IgnoreLabel != nil {
		stored.IgnoreLabel = strconv.FormatInt(*t.Loss.IgnoreLabel, 10)
	}
	if t.Loss.ClassAxis != nil {
		stored.ClassAxis = strconv.Itoa(*t.Loss.ClassAxis)
	}
	if t.Loss.Kind == graph.LossHuber {
		stored.Delta = strconv.FormatFloat(t.Loss.Delta, 'g', -1, 64)
	}
	text, _ := json.Marshal(stored) // strings always have an encoding
	if model = model.WithMetadata(lossKey, string(text)); schema != nil {
		model = model.WithMetadata(SchemaKey, schema.String())
	}
	return model
}

// StoredLoss returns the loss that an export remembers, if it does.
func StoredLoss(model *graph.Model) (loss graph.Loss, ok bool, err error) {
	text, ok := model.Metadata()[lossKey]
	if !ok {
		return graph.Loss{}, false, nil
	}
	var stored storedLoss
	err = json.Unmarshal([]byte(text), &stored)
	loss = graph.Loss{Kind: graph.LossKind(unquote(stored.Kind)), Output: unquote(stored.Output)}
	if loss.Kind == graph.LossHuber {
		loss.Delta = 1
	}
	// YAML's numbers and null are JSON's.
	read := func(text string, into any) error { return json.Unmarshal([]byte(cmp.Or(text, "null")), into) }
	err = errors.Join(err, read(stored.IgnoreLabel, &loss.IgnoreLabel), read(stored.ClassAxis, &loss.ClassAxis), read(stored.Delta, &loss.Delta))
	if err != nil {
		return graph.Loss{}, false, fault.File("", "the model's metadata %q is damaged: %w", lossKey, err)
	}
	return loss, true, nil
}

func unquote(scalar string) string {
	if len(scalar) > 1 && scalar[0] == '\'' {
		return strings.ReplaceAll(scalar[1:len(scalar)-1], "''", "'")
	}
	if text, err := strconv.Unquote(scalar); err == nil {
		return text
	}
	return scalar
}
