package serve_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/serve"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

type inferResponse struct {
	Model   string `json:"model_name"`
	ID      *string
	Outputs []struct {
		Name, Datatype string
		Shape          []int
		Parameters     map[string]int
		Data           []float32
	}
}

// withBinary returns a body that has raw bytes after its JSON, and the header that says so.
func withBinary(text string, raw []byte) (body, header string) {
	return text + string(raw), fmt.Sprint("Inference-Header-Content-Length: ", len(text))
}

func TestMetadataHasTheProtocolsFields(t *testing.T) {
	s := newSite(t, serve.Options{Name: "zoo"})
	for path, want := range map[string]string{
		"/v2/health/live":      `{"live":true,"ready":true}`,
		"/v2/health/ready":     `{"live":true,"ready":true}`,
		"/v2/models/zoo/ready": `{"name":"zoo","ready":true}`,
		"/v2":                  `{"extensions":["binary_tensor_data","feedback"],"name":"onnxtrain","version":"(devel)"}`,
		"/v2/models/zoo": `{"inputs":[{"name":"input","datatype":"FP32","shape":[-1,10]}],"name":"zoo",` +
			`"outputs":[{"name":"output","datatype":"FP32","shape":[-1,4]}],"platform":"onnx_onnxv1"}`,
	} {
		if got := strings.TrimSpace(s.ok("GET "+path, "").Body.String()); got != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
	s.refuses(http.StatusNotFound, `this server has "zoo"`, "GET /v2/models/model/ready", "")
	s.refuses(http.StatusNotFound, "no route", "GET /v2/models/zoo/versions/1", "")
	if allow := s.refuses(http.StatusMethodNotAllowed, "POST", "GET /v2/models/zoo/infer", "").Header().Get("Allow"); allow != "POST" {
		t.Errorf("Allow is %q", allow)
	}
}

func TestEveryFormOfATensorGetsTheLearnersAnswer(t *testing.T) {
	s := newSite(t, serve.Options{})
	rows := tensor.MustNew(slices.Concat(features(0), features(1)), 2, 10)
	want := must(s.learner.PredictTensors(t.Context(), "", train.Batch{"input": rows}))(t)["output"].Float32s()
	request := func(datatype, content, rest string) string {
		return fmt.Sprintf(`{"inputs": [{"name": "input", "shape": [2, 10], "datatype": %q, %s}]%s}`, datatype, content, rest)
	}
	flat, nested := `"data": `+jsonOf(rows.Float32s()), `"data": `+jsonOf([][]float32{features(0), features(1)})
	for _, test := range []struct {
		text         string
		raw          []byte
		binaryAnswer bool
	}{
		{text: request("FP32", flat, "")},
		{text: "\uFEFF" + request("FP64", nested, `, "model_name": "model", "parameters": {"priority": 1}`)},
		{text: request("FP32", `"parameters": {"binary_data_size": 80}`, ""), raw: rows.Bytes()},
		{text: request("FP16", `"parameters": {"binary_data_size": 40}`, ""), raw: must(rows.Convert(tensor.Float16))(t).Bytes()},
		{text: request("FP32", flat, `, "parameters": {"binary_data_output": true}`), binaryAnswer: true},
		{text: request("FP32", flat, `, "outputs": [{"name": "output", "parameters": {"binary_data": true}}]`), binaryAnswer: true},
		{text: request("FP32", flat, `, "parameters": {"binary_data_output": true}, "outputs": [{"name": "output", "parameters": {"binary_data": false}}]`)},
	} {
		body, header := withBinary(test.text, test.raw)
		response := s.ok(infer, body, header)
		text, raw := response.Body.Bytes(), []byte(nil)
		if length := response.Header().Get("Inference-Header-Content-Length"); length != "" {
			at := must(strconv.Atoi(length))(t)
			text, raw = text[:at], text[at:]
		}
		var got inferResponse
		check(t, json.Unmarshal(text, &got))
		output := got.Outputs[0]
		if test.binaryAnswer && output.Data == nil && output.Parameters["binary_data_size"] == len(raw) {
			output.Data, raw = must(tensor.FromBytes(tensor.Float32, raw, output.Shape...))(t).Float32s(), nil
		} else if test.binaryAnswer {
			t.Errorf("%s: the answer is not binary: %s", test.text, text)
		}
		if got.Model != "model" || got.ID == nil || output.Name != "output" || output.Datatype != "FP32" ||
			!slices.Equal(output.Shape, []int{2, 4}) || !slices.Equal(output.Data, want) || raw != nil {
			t.Errorf("%s: got %s, want the logits %v", test.text, text, want)
		}
	}
}

func TestFeedbackTeachesTheRowsOfItsRequest(t *testing.T) {
	s := newSite(t, serve.Options{})
	const requests = 100
	for i := range requests {
		if got := decoded[inferResponse](t, s.ok(infer, inference(fmt.Sprint(i), i, i+1))); *got.ID != fmt.Sprint(i) {
			t.Fatalf("the id came back as %q", *got.ID)
		}
	}
	for i := requests - 1; i >= 0; i-- {
		target := jsonOf([]int{i % 4, (i + 1) % 4})
		if i%2 == 0 {
			target = jsonOf([]string{animals[i%4], animals[(i+1)%4]})
		}
		s.ok(feedback, fmt.Sprintf(`{"id": %d, "target": %s}`, i, target))
	}
	logits := decoded[inferResponse](t, s.ok(infer, inference("", 0, 1, 2, 3))).Outputs[0].Data
	for class, row := range slices.Collect(slices.Chunk(logits, 4)) {
		if slices.Index(row, slices.Max(row)) != class {
			t.Errorf("a row of class %d gets %v", class, row)
		}
	}
	if status := s.learner.Status(); status.Examples != 2*requests || status.Waiting != 0 {
		t.Errorf("got %s", jsonOf(status))
	}
	s.refuses(http.StatusConflict, "already", feedback, `{"id": "7", "target": [3, 0]}`)
	s.refuses(http.StatusNotFound, "nobody", feedback, `{"id": "nobody", "target": [0]}`)
	s.ok(infer, inference("7", 0)) // The protocol lets a client use an id again.
}

func TestABadInferenceOrFeedbackChangesNothing(t *testing.T) {
	s := newSite(t, serve.Options{})
	good := inference("a", 0)
	changed := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for body, phrase := range map[string]string{
		"":                          "empty",
		good[:40]:                   "JSON",
		good + "}":                  "JSON",
		`[1]`:                       "object",
		`{"id": "a"}`:               `lacks "input"`,
		`{"inputs": {}}`:            `"inputs"`,
		changed(`"a"`, `{}`):        "string or a number",
		changed(`"input"`, `"x"`):   `no input "x"`,
		changed("FP32", "float"):    `"float"`,
		changed("FP32", "INT64"):    "whole number",
		changed("FP32", "BYTES"):    "a string",
		changed("[1, 10]", "[2,5]"): "[2 5]",
		changed("1, 10", "1, 11"):   "needs 11 values",
		changed("1, 10", "-1, 10"):  "above 0",
		changed("1, 10", "1, 4611686018427387904, 4"):                    "shape",
		changed("[3,", "[null,"):                                         `element 0 is "null"`,
		changed("[3,", "[1e39,"):                                         "does not fit",
		changed("[3,", "[[3],"):                                          "one length",
		changed(`"data"`, `"values"`):                                    `either "data"`,
		changed(`"data"`, `"parameters": {"binary_data_size": 40}, "x"`): "0 bytes are left",
		changed("{", `{"outputs": [{"name": "label"}], `):                `no output "label"`,
		changed("{", `{"outputs": [{"name": "output", "parameters": {"classification": 2}}], `): "classification",
	} {
		s.refuses(http.StatusBadRequest, phrase, infer, body)
	}
	s.refuses(http.StatusBadRequest, "the body has", infer, good, "Inference-Header-Content-Length: 9999")
	body, header := withBinary(good, []byte{1, 2})
	s.refuses(http.StatusBadRequest, "2 bytes follow", infer, body, header)
	notFinite := features(0)
	notFinite[2] = float32(math.NaN())
	body, header = withBinary(changed(`"data"`, `"parameters": {"binary_data_size": 40}, "x"`), tensor.Vector(notFinite...).Bytes())
	s.refuses(http.StatusBadRequest, "NaN", infer, body, header)

	s.ok(infer, inference("b", 0, 1))
	for target, phrase := range map[string]string{
		`[0]`: "2", `[0, 4]`: "4", `[0, -1]`: "-1", `[0, 0.5]`: "0.5", `[0, null]`: "null", `["cat", "cow"]`: `one of "cat"`, `[]`: "target", `{}`: "plain values",
	} {
		s.refuses(http.StatusBadRequest, phrase, feedback, `{"id": "b", "target": `+target+`}`)
	}
	s.refuses(http.StatusBadRequest, `"target"`, feedback, `{"id": "b"}`)
	s.ok(feedback, `{"id": "b", "target": [0, 1]}`)
}
