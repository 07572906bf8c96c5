package main

import (
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/bench/internal/suite"
)

func TestMeansKeepTheTestTasksApart(t *testing.T) {
	task := func(test bool, tuned, ours float64) result {
		return result{Task: suite.Task{Test: test}, Scores: map[string]suite.Score{"adamw": {Loss: tuned}, "alise": {Loss: ours}}}
	}
	var text strings.Builder
	printTables(&text, []result{task(false, 1, 2), task(false, 0.5, 4), task(true, 2, 1)})
	for _, want := range []string{"tuning tasks** | **1.00** | **4.00** | **not run**", "test tasks** | **1.00** | **0.50** |"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}
