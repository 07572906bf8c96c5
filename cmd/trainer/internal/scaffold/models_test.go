package scaffold

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// writeModel saves a graph whose first nodes, in protobuf's text format, compute two values h. A layer
// with the given weights makes two scores of those.
func writeModel(t *testing.T, front, weights string) string {
	t.Helper()
	text := `ir_version: 8 opset_import: [{version: 17}, {domain: "ai.onnx.ml" version: 1}] graph {name: "g" ` + front + `
		node {op_type: "Gemm" input: ["h", "W", "b"] output: "y"} output ` + value("y", onnxpb.TensorProto_FLOAT, 2) + `
		initializer {name: "W" data_type: 1 dims: [2, 2] float_data: [` + weights + `]}
		initializer {name: "b" data_type: 1 dims: 2 float_data: [0.1, 0.2]}}`
	var model onnxpb.ModelProto
	errParse := prototext.Unmarshal([]byte(text), &model)
	encoded, errEncode := proto.Marshal(&model)
	path := filepath.Join(t.TempDir(), "m.onnx")
	if err := errors.Join(errParse, errEncode, os.WriteFile(path, encoded, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func value(name string, kind onnxpb.TensorProto_DataType, width int) string {
	return fmt.Sprintf(`{name: %q type {tensor_type {elem_type: %d shape {dim: [{dim_param: "N"}, {dim_value: %d}]}}}}`, name, kind, width)
}

const untrained, trained = "0.3, 0.1, 0.4, 0.2", "1, -1, -1, 1"

func TestInitLeavesAModelsOwnPreprocessingToIt(t *testing.T) {
	t.Parallel()
	const float, large = onnxpb.TensorProto_FLOAT, "90|30,40|80,p|q"
	plain := "input " + value("h", float, 2)
	for name, test := range map[string]struct {
		front, weights, header, row string
		want                        string
	}{
		"none":           {plain, untrained, "a,b,label", large, "[label] [] true"},
		"trained on raw": {plain, trained, "a,b,label", large, "[label] [] false"},
		"a scaler": {"input " + value("x", float, 2) + `node {op_type: "Scaler" domain: "ai.onnx.ml" input: "x" output: "h"
			attribute: [{name: "offset" type: FLOATS floats: [60, 60]}, {name: "scale" type: FLOATS floats: [0.03, 0.05]}]}`,
			untrained, "a,b,label", large, "[label] [] false"},
		"ids as floats": {"input " + value("x", float, 1) + `node {op_type: "Cast" input: "x" output: "i" attribute {name: "to" type: INT i: 6}}
			node {op_type: "Gather" input: ["E", "i"] output: "e"} node {op_type: "Flatten" input: "e" output: "h"}
			initializer {name: "E" data_type: 1 dims: [50, 2] float_data: [` + strings.Repeat("0.1, 0.2, 0.3, ", 33) + `0]}`,
			untrained, "token,label", "30|45,p|q", "[label] [] false"},
		"an encoder of words": {"input " + value("town", onnxpb.TensorProto_STRING, 1) + `node {op_type: "OneHotEncoder" domain: "ai.onnx.ml" input: "town" output: "e"
			attribute {name: "cats_strings" type: STRINGS strings: ["east", "west"]}} node {op_type: "Flatten" input: "e" output: "h"}`,
			untrained, "id,sold,town", "%d,p|q,east|west", "[sold] [id] false"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, _ := initAndLoad(t, Request{Model: writeModel(t, test.front, test.weights), Data: writeTable(t, test.header, test.row)})
			if got := fmt.Sprint(cfg.Data.Target, cfg.Data.Drop, cfg.Data.Standardize); got != test.want {
				t.Errorf("the target, the dropped columns and the scaling are %s, want %s", got, test.want)
			}
		})
	}
}

func TestInitRefusesAModelWithoutAGradient(t *testing.T) {
	front := "input " + value("x", onnxpb.TensorProto_FLOAT, 2) + `node {op_type: "MatMul" input: ["x", "V"] output: "v"}
		node {op_type: "Binarizer" domain: "ai.onnx.ml" input: "v" output: "h"} initializer {name: "V" data_type: 1 dims: [2, 2] float_data: [1, 2, 3, 4]}`
	request := Request{
		Model: writeModel(t, front, untrained), Data: writeTable(t, "a,b,label", "%f,%f,p|q"),
		Overrides: []string{"model.train=V"}, Out: filepath.Join(t.TempDir(), "config.yaml"),
	}
	_, err := run(t, request)
	if _, errStat := os.Stat(request.Out); errStat == nil || !strings.Contains(fmt.Sprint(err), "cannot be trained") {
		t.Errorf("got %v, and a config unless %v", err, errStat)
	}
}
