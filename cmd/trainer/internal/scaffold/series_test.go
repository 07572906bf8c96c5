package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

func TestInitProposesAForecastOnlyWhereARowIsTooNarrow(t *testing.T) {
	t.Parallel()
	model := writeModel(t, "input "+value("x", onnxpb.TensorProto_FLOAT, 6)+`node {op_type: "MatMul" input: ["x", "V"] output: "h"}
		initializer {name: "V" data_type: 1 dims: [6, 2] float_data: [1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3]}`, untrained)
	for want, test := range map[string]struct {
		header string
		row    func(i int) string
	}{
		`3 [low high] "Date" ""`: {"Date,low,high", func(i int) string { return fmt.Sprintf("%d-01-01,%d.5,%d.5", 1900+i, i%7, i%5) }},
		`3 [low high] "" ""`:     {"Day,low,high", func(i int) string { return fmt.Sprintf("01/02/%d,%d.5,%d.5", 1900+i, i%7, i%5) }},
		`3 [low high] "Date" "town"`: {"Date,town,low,high", func(i int) string {
			return fmt.Sprintf("%d-01-01,%c,%d.5,%d.5", 1900+i/2, 'a'+i%2, i%7, i%5)
		}},
		`0 [low high] "" ""`: {"Date,kind,low,high", func(i int) string { return fmt.Sprintf("%d-01-01,%c,%d.5,%d.5", 1900+i, 'a'+i%6, i%7, i%5) }},
	} {
		text, path := test.header+"\n", filepath.Join(t.TempDir(), "weather.csv")
		for i := range 60 {
			text += test.row(i) + "\n"
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, _ := initAndLoad(t, Request{Model: model, Data: path})
		if got := fmt.Sprintf("%d %v %q %q", cfg.Data.Window, cfg.Data.Target, cfg.Data.Time, cfg.Data.Series); got != want {
			t.Errorf("%s: the window, target, time and series are %s, want %s", test.header, got, want)
		}
	}
}
