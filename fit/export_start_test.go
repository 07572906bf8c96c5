package fit_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

// A service's first request is a question, so it cannot show what the export was trained to predict.
func TestALearnerKeepsItsExportsSchemaWhateverComesFirst(t *testing.T) {
	config := fruitConfig("")
	config.Data.Missing = data.MissingFill
	trained := must(trainFruit(t, harvest(60, 1), config))(t)
	ask := func(record data.Record) func(*fit.Learner) {
		return func(learner *fit.Learner) {
			must(learner.Ask(t.Context(), fit.Request{ID: "a", Record: record}))(t)
			must(learner.Teach(t.Context(), fit.Request{ID: "a", Record: data.Record{"ripe": "ripe"}}))(t)
		}
	}
	pipe := func(lines ...string) func(*fit.Learner) {
		return func(learner *fit.Learner) {
			check(t, learner.Follow(t.Context(), table.Pipe("rows", strings.NewReader(strings.Join(lines, "\n")+"\n"), table.Options{}), nil))
		}
	}
	const labelled = `{"size": 7, "weight": 150, "colour": "red", "ripe": "ripe"}`
	for name, feed := range map[string]func(*fit.Learner){
		"a question":                  ask(data.Record{"size": 7, "weight": 150, "colour": "red"}),
		"a question with a gap":       ask(data.Record{"size": 7, "colour": "red"}),
		"a question with another key": ask(data.Record{"size": 7, "weight": 150, "colour": "red", "shop": "north"}),
		"a row without a label":       pipe(`{"size": 2, "weight": 150, "colour": "green"}`, labelled),
		"a row with a gap":            pipe(`{"size": 2, "colour": "green"}`, labelled),
	} {
		t.Log(name)
		learner := must(fit.Open(orttest.Runtime(t), trained.Model, fit.Config{}))(t)
		feed(learner)
		schema := learner.Schema()
		if learner.Status().Examples != 1 || !slices.Equal(schema.Targets, []string{"ripe"}) || len(schema.Inputs[0].Columns) != 3 {
			t.Errorf("%s: learned %d examples under the schema %v", name, learner.Status().Examples, schema)
		}
		check(t, learner.Close())
	}
}

func TestAnExportWithCategoriesTakesAPipesFirstRowAtOnce(t *testing.T) {
	trained := must(trainFruit(t, harvest(60, 1), fruitConfig("")))(t)
	learner := must(fit.Open(orttest.Runtime(t), trained.Model, fit.Config{MaxSteps: 1}))(t)
	defer learner.Close()
	reader, writer := io.Pipe()
	defer writer.Close()
	go fmt.Fprintln(writer, `{"size": 7, "weight": 150, "colour": "red", "ripe": "ripe"}`)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	check(t, learner.Follow(ctx, table.Pipe("rows", reader, table.Options{}), nil))
}
