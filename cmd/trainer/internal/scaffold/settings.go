package scaffold

import (
	"context"
	"math"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// A model of more weights than this has most likely been trained before.
	largeModel = 1_000_000
	smallModel = 100_000
)

func (p *planner) weights() int {
	total := 0
	for _, weight := range p.model.Weights() {
		if size := 1; weight.Trainable {
			for _, dim := range weight.Shape {
				size *= dim
			}
			total += size
		}
	}
	return total
}

// describeData passes on what the reader found.
func (p *planner) describeData(set *dataset.Set) {
	var notes []string
	for _, note := range set.Notes() {
		notes = append(notes, sentence(config.Respell(note.Text)))
		if note.Guess {
			p.doubt("%s", notes[len(notes)-1])
		}
	}
	p.doc.set("data.train", p.relative(p.request.Data), "%d rows. %s", set.Len(), strings.Join(notes, " "))
	if guessed := set.Schema().Arrays; guessed != nil {
		p.doc.set("data.inputs", guessed, "The array that fills the model's input, since none has its name.")
	}
	schema := set.Schema()
	if len(p.options.Target) == 0 && len(schema.Targets) == 1 && schema.Header == nil {
		p.setTarget(schema.Targets, "The array to predict; give --target for another.")
	}
	if image := schema.Image; image != nil {
		p.doc.set("data.image.mean", image.Mean, "Pixels go from 0 to 1, and then become (pixel - mean) / std. A pretrained model needs the values that it was trained with.")
		p.doc.set("data.image.std", image.Std, "")
	}
	if labels, classes := len(schema.Labels), p.task.Classes(); labels > 0 && labels < classes {
		p.doubt("The model has %d classes and the data %d labels; for a new last layer, set model.head.outputs to %[2]d.", classes, labels)
	}
}

func sentence(note string) string { return strings.ToUpper(note[:1]) + note[1:] + "." }

// chooseScaling standardises numbers that are far from the size that fresh weights expect.
func (p *planner) chooseScaling(set *dataset.Set) error {
	const sampleRows, largest, smallest = 512, 20, 0.05
	if set.Schema().Image != nil {
		return nil
	}
	if p.task.Schema != nil {
		p.doc.set("data.standardize", false, "This model was exported by trainer, so it has learned to take these values as they are.")
		return nil
	}
	if scalesInput(p.model) {
		p.doc.set("data.standardize", false, "The model starts by scaling its input, so it expects raw values.")
		return nil
	}
	epoch := set.Epoch(dataset.Order{BatchSize: sampleRows, Shuffle: true})
	defer epoch.Close()
	batch, err := epoch.Next()
	if err != nil {
		return err
	}
	names := []string{}
	for _, input := range p.task.Inputs {
		names = append(names, input.Name)
	}
	if p.task.Kind == graph.TargetValues {
		names = append(names, dataset.Target)
	}
	for _, name := range names {
		if size := magnitude(batch[name]); p.task.Kind != graph.TargetNone && (size > largest || 0 < size && size < smallest) {
			p.doc.set("data.standardize", true, "The values of %q reach %.3g, which is far from 1. The exported model still takes and gives raw values. "+
				"Turn this off for a pretrained model that expects them as they are.", name, size)
			return nil
		}
	}
	p.doc.set("data.standardize", false, "The values are of a size that trains well as they are.")
	return nil
}

func magnitude(t *tensor.Tensor) float64 {
	size := 0.0
	for i := 0; t.DType() == tensor.Float32 && i < t.Len(); i++ {
		if value := math.Abs(t.At(i)); !math.IsInf(value, 0) {
			size = max(size, value)
		}
	}
	return size
}

func (p *planner) checkValidation(ctx context.Context, train *dataset.Set) error {
	if p.request.Validation == "" {
		return nil
	}
	set, err := dataset.Load(ctx, p.source(p.request.Validation), p.task, train.Schema(), p.options)
	if err != nil {
		return err
	}
	return set.Close()
}

func (p *planner) chooseSchedule(rows int) {
	const fewRows, heldOut, fewestEpochs, mostEpochs = 20, 0.2, 5, 150
	switch {
	case p.request.Validation != "":
		p.doc.set("data.validation", p.relative(p.request.Validation), "Scored after each epoch, and never learned from.")
	case rows >= fewRows && p.given.Data.Validation == "":
		p.doc.set("data.validation_split", heldOut, "This share of the rows is held out, and scored after each epoch.")
		rows = int(float64(rows) * (1 - heldOut))
	}

	rate, steps, why := 0.001, 2000, "The usual rate."
	if weights := p.weights(); weights > largeModel {
		rate, steps, why = 0.0001, 200, "A gentle rate, since a model of this size has most likely been trained before."
	} else if weights < smallModel {
		rate, why = 0.003, "A brisk rate, which suits a small model."
	}
	p.doc.set("optimizer.name", "alise", "Adam that learns its own memory. The others are vekf, which needs no rate, adamw, sgd, multiscale and full_ekf.")
	if !p.given.Given("optimizer.name") {
		p.doc.set("optimizer.learning_rate", rate, "%s", why)
	}
	name := strings.TrimSuffix(filepath.Base(p.request.Model), filepath.Ext(p.request.Model))
	batchSize := p.given.Data.BatchSize
	perEpoch := (rows + batchSize - 1) / batchSize
	epochs := min(max(steps/perEpoch, fewestEpochs), mostEpochs)
	p.doc.set("run.dir", "runs/"+name, "Takes the trained model.onnx, checkpoints, metrics.jsonl and report.html.")
	p.doc.set("run.epochs", epochs, "Passes over the data, in batches of %d (data.batch_size). Raise it and run again to go on.", batchSize)
	p.doc.set("run.seed", 1, "")
}
