package main

import (
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASpreadsheetTrainsInTwoCommands(t *testing.T) {
	w := newWorkspace(t)
	plain := table(300, 5, func(x []float64) any { return price(x) })
	w.write("my.csv", "\ufeffPreise 2024\r\n"+strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(plain))
	w.prints("init " + corpus("linear-legacy", "model.onnx") + " --data my.csv")
	if mae := w.succeeds("train").Validation["mae"]; !(mae < 5) {
		t.Errorf("the error is %v, where prices vary by 360", mae)
	}
}

func TestPicturesTrainInTwoCommands(t *testing.T) {
	w := newWorkspace(t)
	for i := range 24 {
		class, shade := "rose", color.NRGBA{uint8(150 + 4*i), 40, 40, 255}
		if i%2 == 0 {
			class, shade = "sky", color.NRGBA{40, 90, uint8(150 + 4*i), 255}
		}
		w.check(os.MkdirAll(w.path("photos/"+class), 0o777))
		var file strings.Builder
		w.check(jpeg.Encode(&file, image.NewPaletted(image.Rect(0, 0, 20+i, 30), color.Palette{shade}), nil))
		w.write(fmt.Sprintf("photos/%s/%d.jpg", class, i), file.String())
	}
	w.prints("init " + corpus("vit-legacy", "model.onnx") + " --data photos")
	w.succeeds("train run.epochs=30")
	if answers := w.prints("predict --data photos/sky"); strings.Count(answers, ".jpg,sky") != 12 {
		t.Errorf("got\n%s", answers)
	}
}

func TestANewHeadIsAskedForDuringOrAfterInit(t *testing.T) {
	w := newWorkspace(t)
	w.write("my.csv", table(100, 10, func(x []float64) any { return []string{"low", "high"}[positive(x[0])] }))
	init := "init " + corpus("mlp-legacy", "model.onnx") + " --data my.csv --force "
	const head = "model.head.outputs=2 model.train=head.* "
	w.start(init).ends(0, "model.head.outputs to 2")
	w.succeeds("train run.epochs=2 run.dir=after " + head)
	w.prints(init + head)
	w.succeeds("train run.epochs=2 run.dir=during")
	for _, dir := range []string{"after", "during"} {
		if header := w.rows(w.prints("predict " + dir + "/model.onnx --data my.csv --probabilities"))[0]; len(header) != 4 {
			t.Errorf("%s: the columns are %v, for two classes", dir, header)
		}
	}
	w.succeeds("eval run.dir=after --data my.csv")
}

// tracked.onnx is a linear layer on x - mu, and gives the batch's mean of x as obs.
func TestATrackedInputNeedsNoColumns(t *testing.T) {
	w := newWorkspace(t)
	w.write("my.csv", table(100, 3, func(x []float64) any { return x[0] }))
	w.prints("init " + filepath.Join(repository, "cmd", "trainer", "testdata", "tracked.onnx") + " --data my.csv model.tracked.mu=obs")
	w.succeeds("train run.dir=run run.epochs=20 optimizer.learning_rate=0.05")
	if mae := w.succeeds("eval run/model.onnx --data my.csv").Validation["mae"]; !(mae < 0.1) {
		t.Errorf("the export's error is %v", mae)
	}
}

func TestTheExampleRunsInAnEmptyFolder(t *testing.T) {
	w := newWorkspace(t)
	w.prints("init --example")
	if accuracy := w.succeeds("train run.epochs=2").Validation["accuracy"]; !(accuracy > 0.8) {
		t.Errorf("the accuracy is %v", accuracy)
	}
	if p := w.streams("stream models/drift.yaml"); !(p.Accuracy > 0.82) {
		t.Errorf("on the drifting digits: %v", p)
	}
}
