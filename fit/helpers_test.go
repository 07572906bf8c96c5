package fit_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fruitModel takes two numbers and a colour of three, and gives one logit.
func fruitModel(t testing.TB) *graph.Model {
	return must(graph.Open("../cmd/trainer/testdata/version1/model.onnx"))(t)
}

type fruit struct {
	Size   float64 `data:"size"`
	Weight float64 `data:"weight"`
	Colour string  `data:"colour"`
	Ripe   string  `data:"ripe"`
}

// harvest makes fruits that are ripe if they are large or red.
func harvest(n int, seed uint64) []fruit {
	random := rand.New(rand.NewPCG(seed, 0))
	fruits := make([]fruit, n)
	for i := range fruits {
		f := fruit{float64(random.IntN(10_000)) / 1000, float64(100 + random.IntN(100)), []string{"green", "red", "yellow"}[i%3], "unripe"}
		if f.Size > 6 || f.Colour == "red" {
			f.Ripe = "ripe"
		}
		fruits[i] = f
	}
	return fruits
}

func csvOf(fruits []fruit) string {
	var text strings.Builder
	text.WriteString("size,weight,colour,ripe\n")
	for _, f := range fruits {
		fmt.Fprintf(&text, "%v,%v,%s,%s\n", f.Size, f.Weight, f.Colour, f.Ripe)
	}
	return text.String()
}

func fileOf(t testing.TB, text string) data.Source {
	path := filepath.Join(t.TempDir(), "fruit.csv")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return table.File(path, table.Options{})
}

func fruitConfig(dir string) fit.Config {
	adam := optimizer.DefaultAdamW()
	adam.LearningRate = 0.05
	return fit.Config{Dir: dir, Loss: graph.BCEWithLogits(), Optimizer: adam, Standardize: true, Data: data.Options{Target: []string{"ripe"}}}
}

func trainFruit(t testing.TB, fruits []fruit, config fit.Config) (*fit.Result, error) {
	return fit.Train(t.Context(), orttest.Runtime(t), fruitModel(t), data.Records(fruits), config)
}

func openFruit(t testing.TB, config fit.Config) *fit.Learner {
	t.Helper()
	task := must(data.NewTask(fruitModel(t), graph.BCEWithLogits(), nil))(t)
	schema, _, err := data.Fit(t.Context(), data.Records(harvest(30, 0)), task, data.Options{Target: []string{"ripe"}})
	check(t, err)
	config.Schema = schema
	learner := must(fit.Open(orttest.Runtime(t), fruitModel(t), config))(t)
	t.Cleanup(func() { check(t, learner.Close()) })
	return learner
}

func learnAll(t testing.TB, learner *fit.Learner, fruits []fruit) {
	t.Helper()
	for _, f := range fruits {
		must(learner.Learn(t.Context(), f))(t)
	}
}

func bytesOf(t testing.TB, model *graph.Model) string { return string(must(model.Bytes())(t)) }

func checkpoints(t testing.TB, dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "checkpoints", "*.ckpt")))(t)
}

// events collects what a run reports.
type events struct {
	mu  sync.Mutex
	all []fit.Event
}

func (e *events) observe(event fit.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.all = append(e.all, event)
}

func (e *events) say(phrase string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.ContainsFunc(e.all, func(event fit.Event) bool { return strings.Contains(event.String(), phrase) })
}
