package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/hub"
)

// describeData passes on what the reader found.
func (p *planner) describeData(set *data.Set) {
	var notes []string
	for _, note := range set.Notes() {
		text := config.Respell(note.Text)
		if notes = append(notes, strings.ToUpper(text[:1])+text[1:]+"."); note.Guess {
			p.doubt("%s", notes[len(notes)-1])
		}
	}
	p.set("data.train", p.given.Data.Train, "%d rows. %s", set.Len(), strings.Join(notes, " "))
	schema := set.Schema()
	if len(schema.Arrays) > 0 {
		p.set("data.inputs", schema.Arrays, "The array that fills the model's input, since none has its name.")
	}
	if len(schema.Targets) == 1 && schema.Header == nil {
		p.set("data.target", schema.Targets, "The array to predict; give --target for another.")
	}
	if image := schema.Image; image != nil {
		p.set("data.image.mean", image.Mean, "Pixels go from 0 to 1, and then become (pixel - mean) / std. A pretrained model needs the values that it was trained with.")
		p.set("data.image.std", image.Std, "")
	}
	if labels, classes := len(schema.Labels), p.task.Classes(); labels > 0 && labels < classes {
		p.doubt("The model has %d classes and the data %d labels; for a new last layer, set model.head.outputs to %[2]d.", classes, labels)
	}
}

// chooseSchedule sets the optimizer and the length of a run on so many rows.
func (p *planner) chooseSchedule(rows int, canSplit bool) {
	const fewestEpochs, mostEpochs = 5, 150
	if canSplit && p.given.Data.Validation == "" {
		p.set("data.validation_split", heldOut, "This share of the rows is held out, and scored after each epoch. Of a series, it is the latest.")
		rows = int(float64(rows) * (1 - heldOut))
	}
	steps := 2000
	if p.countWeights() > largeModel {
		steps = 200
	}
	p.set("optimizer.name", "alise", "Adam that learns its own rate. For a stream use vekf. The others are adamw, sgd, multiscale and full_ekf.")
	batchSize := p.given.Data.BatchSize
	epochs := min(max(steps/((max(rows, 1)-1)/batchSize+1), fewestEpochs), mostEpochs)
	p.set("run.dir", p.freeRunDir(), "Takes the trained model.onnx, checkpoints, metrics.jsonl and report.html.")
	p.set("run.epochs", epochs, "Passes over the data, in batches of %d (data.batch_size). Raise it and run again to go on.", batchSize)
	p.set("run.seed", 1, "")
}

// freeRunDir names a folder after the model. It passes over those of earlier runs, which this config could not continue.
func (p *planner) freeRunDir() string {
	model := string(p.given.Model.Path)
	name := "runs/" + strings.TrimSuffix(filepath.Base(model), filepath.Ext(model))
	if published, err := hub.ParseName(model); err == nil {
		name = "runs/" + filepath.Base(published.Repo)
	}
	for n, dir := 2, name; ; n, dir = n+1, fmt.Sprintf("%s-%d", name, n) {
		if files, _ := os.ReadDir(filepath.Join(filepath.Dir(p.path), dir)); len(files) == 0 {
			return dir
		}
	}
}

// largeModel is the number of weights above which a model has most likely been trained before.
const largeModel = 1_000_000

// heldOut is the share of the rows that validates.
const heldOut = 0.2

func (p *planner) countWeights() (total int) {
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
