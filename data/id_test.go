package data_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestARowWithOnlyAnIDAndALabelIsALateLabel(t *testing.T) {
	task := data.Task{
		Inputs: []tensor.Spec{{Name: "x", DType: tensor.Float32, Shape: []int{-1, 2}}},
		Output: tensor.Spec{Name: "y", DType: tensor.Float32, Shape: []int{-1, 1}}, Kind: graph.TargetValues, Loss: graph.MSE(),
	}
	describe := func(row data.Row) string {
		if row.LabelOnly {
			return fmt.Sprint(row.ID, "=", row.Batch[data.Target].At(0), " ")
		}
		return fmt.Sprint(row.ID, row.Batch["x"].Float32s(), " ")
	}
	read := func(source data.Source, schema *data.Schema, o data.Options) (string, *data.Schema) {
		stream, err := data.OpenStream(t.Context(), source, task, schema, o)
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		for text := ""; ; {
			row, err := stream.Next()
			if errors.Is(err, io.EOF) {
				return text, stream.Schema()
			} else if err != nil {
				t.Fatal(err)
			}
			text += describe(row)
		}
	}
	const want = "007[1 2] 8[3 4] 007=5 "
	var schema *data.Schema
	for name, text := range map[string]string{
		"a.csv":   "order,at,a,b,target\n007,1,1,2,\n8,2,3,4,\n007,,,,5\n",
		"a.jsonl": `{"order":"007","at":1,"a":1,"b":2}` + "\n" + `{"order":8,"at":2,"a":3,"b":4}` + "\n" + `{"order":"007","target":5}` + "\n",
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, missing := range []string{"", data.MissingSkip, data.MissingFill} {
			for _, source := range []data.Source{table.Pipe(name, strings.NewReader(text), table.Options{}), table.File(path, table.Options{})} {
				var got string
				if got, schema = read(source, nil, data.Options{ID: "order", Time: "at", Missing: missing}); got != want {
					t.Errorf("%s, missing %q: got %s, want %s", name, missing, got, want)
				}
			}
		}
	}
	if got, _ := read(table.Pipe("labels", strings.NewReader("order,target\n8,6\n"), table.Options{}), schema, data.Options{Time: "at"}); got != "8=6 " {
		t.Errorf("a table of labels alone gives %s", got)
	}
	codec, err := task.Codec(schema, data.Options{Time: "at"})
	if err != nil {
		t.Fatal(err)
	}
	if row, err := codec.Row(data.Record{"order": 8, "target": 6}); err != nil || describe(row) != "8=6 " {
		t.Errorf("a record gives %+v and %v", row, err)
	}
}
