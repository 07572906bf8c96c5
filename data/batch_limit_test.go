package data_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
)

func TestABatchPastTheLimitIsRefusedBeforeItIsAllocated(t *testing.T) {
	const rows = 40_000 // each with a category of its own, so 6 GiB as one batch
	text := strings.Builder{}
	text.WriteString("code,target\n")
	for i := range rows {
		fmt.Fprintf(&text, "c%d,1\n", i)
	}
	set := mustRead(t, text.String(), dense(graph.TargetValues, rows, 1), data.Options{Categorical: []string{"code"}})
	_, err := set.Example(rows)
	wantFault(t, err, "40000 rows", "smaller batch size")
}
