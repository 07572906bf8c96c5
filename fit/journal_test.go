package fit_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// killed returns a folder as a kill at this moment would leave it.
func killed(t testing.TB, dir string) string {
	t.Helper()
	copied := t.TempDir()
	check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// sameAs checks that a folder opens to a learner's own weights, scores and waiting rows.
func sameAs(t testing.TB, learner *fit.Learner, config fit.Config, when string) {
	t.Helper()
	recovered := openFruit(t, config)
	got, want := recovered.Status(), learner.Status()
	if got.Steps != want.Steps || got.Waiting != want.Waiting || got.Holding != want.Holding || got.Total.String() != want.Total.String() {
		t.Fatalf("%s: got %+v, want %+v", when, got, want)
	}
	if bytesOf(t, must(recovered.Model())(t)) != bytesOf(t, must(learner.Model())(t)) {
		t.Fatalf("%s: the weights differ", when)
	}
}

func TestAKillAtAnyRowLosesNoLabel(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(*fit.Config){
		"plain":   func(*fit.Config) {},
		"batches": func(c *fit.Config) { c.BatchSize, c.Stream.Replay, c.Stream.LabelDelay = 3, 5, 2 },
		"guarded": func(c *fit.Config) { c.Stream.Trusted = data.Records(harvest(100, 9)) },
	} {
		fruits, config := harvest(24, 1), fruitConfig(t.TempDir())
		config.Optimizer, config.Checkpoints = vekf.Default(), fit.Checkpoints{Every: 7, Interval: -1}
		adjust(&config)
		learner := openFruit(t, config)
		for i, f := range fruits {
			if i%2 == 0 {
				ask(t, learner, i, f)
			} else if learnAll(t, learner, fruits[i:i+1]); i >= 5 {
				check(t, learner.Label(t.Context(), strconv.Itoa(i-5), fruits[i-5].Ripe))
			}
			after := config
			after.Dir = killed(t, config.Dir)
			sameAs(t, learner, after, name+", row "+strconv.Itoa(i))
		}
	}
}

func TestTheJournalOutlastsADamagedCheckpointAndAFullDisk(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(60, 1), fruitConfig(t.TempDir())
	config.Checkpoints = fit.Checkpoints{Every: 10, Interval: -1}
	learner := openFruit(t, config)
	learnAll(t, learner, fruits[:35])
	damaged := killed(t, config.Dir)
	files := checkpoints(t, damaged)
	check(t, os.Truncate(files[len(files)-1], 100))
	sameAs(t, learner, fit.Config{Dir: damaged}, "with the newest checkpoint damaged")
	if segments := must(os.ReadDir(filepath.Join(config.Dir, "journal")))(t); len(segments) > 3 {
		t.Errorf("the journal keeps %d segments for 3 checkpoints", len(segments))
	}

	inUse, away := filepath.Join(config.Dir, "checkpoints"), filepath.Join(config.Dir, "away")
	check(t, os.Rename(inUse, away))
	learnAll(t, learner, fruits[35:])
	check(t, os.Rename(away, inUse))
	sameAs(t, learner, fit.Config{Dir: killed(t, config.Dir)}, "after checkpoints failed")
}

func TestALabelThatCannotBeJournalledIsRefusedAndCanComeAgain(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(3, 1), fruitConfig(t.TempDir())
	learner := openFruit(t, config)
	learnAll(t, learner, fruits[:1])
	journal := filepath.Join(config.Dir, "journal")
	check(t, os.WriteFile(journal, nil, 0o600))
	if _, err := learner.Learn(t.Context(), fruits[1]); err == nil || learner.Status().Examples != 1 {
		t.Fatalf("got %v and %+v, want an error and no change", err, learner.Status())
	}
	check(t, os.Remove(journal))
	learnAll(t, learner, fruits[1:])
	sameAs(t, learner, fit.Config{Dir: killed(t, config.Dir)}, "once there is room again")
}

func TestAReaderOfTheFolderSeesTheJournal(t *testing.T) {
	t.Parallel()
	config := fruitConfig(t.TempDir())
	learner := openFruit(t, config)
	learnAll(t, learner, harvest(20, 1))
	predictor := must(fit.Load(orttest.Runtime(t), fruitModel(t), fit.Config{Dir: config.Dir}))(t)
	defer predictor.Close()
	if bytesOf(t, must(predictor.Model())(t)) != bytesOf(t, must(learner.Model())(t)) {
		t.Errorf("the reader is at %+v, and the learner at 20 steps", predictor.Progress())
	}
}

func TestALearnersCheckpointsArePacked(t *testing.T) {
	t.Parallel()
	model := must(graph.Open("../models/digits_mlp.onnx"))(t)
	model = must(model.WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 300}))(t)
	config := fit.Config{Dir: t.TempDir(), Optimizer: vekf.Default(), Train: []string{"head"}}
	learner := must(fit.Open(orttest.Runtime(t), model, config))(t)
	defer learner.Close()
	for i := range 5 {
		id, pixels := strconv.Itoa(i), slices.Repeat([]float32{float32(i), 1}, 32)
		must(learner.PredictTensors(t.Context(), id, train.Batch{model.Inputs()[0].Name: tensor.MustNew(pixels, 1, 64)}))(t)
		check(t, learner.LabelTensor(t.Context(), id, tensor.Vector(int64(i))))
	}
	check(t, learner.Save())
	files := checkpoints(t, config.Dir)
	weights := must(model.Value("head.weight"))(t).Len()
	if size := must(os.Stat(files[len(files)-1]))(t).Size(); size > 30*int64(weights) {
		t.Errorf("a checkpoint takes %d bytes for %d weights", size, weights)
	}

	config.Dir = killed(t, config.Dir)
	recovered := must(fit.Open(orttest.Runtime(t), model, config))(t)
	defer recovered.Close()
	for _, l := range []*fit.Learner{learner, recovered} {
		must(l.PredictTensors(t.Context(), "last", train.Batch{model.Inputs()[0].Name: tensor.MustNew(slices.Repeat([]float32{1}, 64), 1, 64)}))(t)
		check(t, l.LabelTensor(t.Context(), "last", tensor.Vector[int64](0)))
	}
	if bytesOf(t, must(recovered.Model())(t)) != bytesOf(t, must(learner.Model())(t)) {
		t.Error("the weights differ after a restart")
	}
}
