package serve_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/serve"
)

type answer struct {
	ID, Prediction string
	Probability    float64
}

// history is JSON Lines with the first n rows.
func history(n int) (lines string) {
	for i := range n {
		lines += labelled(i) + "\r\n"
	}
	return lines
}

func TestRecordsTeachAsTheLearnersOwnCallsDo(t *testing.T) {
	s, twin := newSite(t, serve.Options{}), openLearner(t, fit.Config{})
	for i, got := range decoded[[]answer](t, s.ok("POST /learn", "\uFEFF"+history(200))) {
		want := must(twin.Learn(t.Context(), data.Record{"x": features(i), "animal": animals[i%4]}))(t)
		if got.Prediction != want.Label || math.Abs(got.Probability-want.Probability) > 1e-5 {
			t.Fatalf("row %d: got %+v, want %+v", i, got, want.Part)
		}
	}
	if got := decoded[answer](t, s.ok("POST /predict", asked("", 3))); got.Prediction != animals[3] {
		t.Errorf("an object gets %+v", got)
	}
	got := decoded[[]map[string]any](t, s.ok("POST /predict?probabilities=true", "["+labelled(2)+"]"))
	if len(got) != 1 || got[0]["prediction"] != "émeu" || got[0]["probability_émeu"] != got[0]["probability"] || got[0]["probability_cat"] == nil {
		t.Errorf("an array gets %v", got)
	}
	if got := s.learner.Status().Examples; got != 200 {
		t.Errorf("learned from %d rows, want 200", got)
	}
}

func TestLabelsFindTheirRowsByID(t *testing.T) {
	s := siteOf(t, openLearner(t, fit.Config{Dir: t.TempDir()}), serve.Options{})
	var clients sync.WaitGroup
	const large = 1 << 60 // A float64 would make these ids one.
	for i := range 16 {
		clients.Go(func() {
			post := func(path string, record data.Record) {
				if response := s.send(s.request("POST "+path, jsonOf(record))); !strings.HasPrefix(response.Body.String(), fmt.Sprintf(`{"id":"%d"`, large+i)) {
					t.Errorf("%s: %d %s", path, response.Code, response.Body)
				}
			}
			post("/predict", data.Record{"id": large + i, "x": features(i)})
			post("/learn", data.Record{"id": fmt.Sprint(large + i), "animal": animals[i%4]})
		})
	}
	clients.Wait()
	if status := s.learner.Status(); status.Examples != 16 || status.Total.Scored != 16 || status.Waiting != 0 {
		t.Errorf("got %s", jsonOf(status))
	}
}

func TestABadRecordChangesNothing(t *testing.T) {
	s := newSite(t, serve.Options{})
	s.ok("POST /learn", history(8))
	s.ok("POST /predict", asked("waits", 0))
	changed := func(from, to string) string { return strings.Replace(labelled(0), from, to, 1) }
	for bad, phrase := range map[string]string{
		`{"x": [1, 2`:                "JSON",
		`7`:                          "record 2 is not an object",
		`null`:                       "record 2 is not an object",
		`{"colour": 1}`:              "record 2",
		changed("[3,", "["):          "x[9]",
		changed("[3,", `["three",`):  "three",
		changed("[3,", `[null,`):     "missing",
		changed("[3,", `[1e999,`):    "1e999",
		changed("{", `{"id": [1], `): "id",
		changed("cat", "c\xe4t"):     "UTF-8",
	} {
		s.refuses(http.StatusBadRequest, phrase, "POST /predict", asked("new", 1)+bad)
		s.refuses(http.StatusBadRequest, phrase, "POST /learn", labelled(1)+bad)
	}
	for bad, phrase := range map[string]string{
		changed("cat", "cow"):              `"cow"`,
		changed("animal", "animl"):         `"animal"`,
		changed("[3,", "[3e30,"):           "3e+30",
		`{"id": "waits", "animal": "cow"}`: `"cow"`,
	} {
		s.refuses(http.StatusBadRequest, phrase, "POST /learn", labelled(1)+bad)
	}
	const label = `{"id": "waits", "animal": "cat"}`
	s.refuses(http.StatusNotFound, `"other"`, "POST /learn", label+`{"id": "other", "animal": "cat"}`)
	s.refuses(http.StatusConflict, `"waits"`, "POST /learn", label+label)
	s.refuses(http.StatusBadRequest, "empty", "POST /learn", " ")
	s.refuses(http.StatusBadRequest, "after", "POST /learn", "["+label+"]"+label)
	s.ok("POST /learn", label)
}

func TestAClosedLearnerIsUnavailable(t *testing.T) {
	s := newSite(t, serve.Options{Reword: strings.ToUpper})
	check(t, s.learner.Close())
	for _, route := range []string{"POST /learn", "POST /predict"} {
		if response := s.send(s.request(route, labelled(0))); response.Code != http.StatusServiceUnavailable || !strings.Contains(response.Body.String(), "CLOSED") {
			t.Errorf("%s: %d %s", route, response.Code, response.Body)
		}
	}
}

// openLinear returns a regression of five inputs that has no schema yet.
func openLinear(t *testing.T, model *graph.Model, options data.Options) *fit.Learner {
	if model == nil {
		model = must(graph.Open("../testdata/corpus/linear-legacy/model.onnx"))(t)
	}
	learner := must(fit.Open(orttest.Runtime(t), model, fit.Config{Loss: graph.MSE(), Data: options}))(t)
	t.Cleanup(func() { check(t, learner.Close()) })
	return learner
}

func TestOnlyAGoodRequestFromATeacherSettlesTheColumns(t *testing.T) {
	const first, token = `{"id": 1, "e": 1, "a": 2, "c": 3, "d": 4, "b": 5}`, "Authorization: Bearer sesame"
	s := siteOf(t, openLinear(t, nil, data.Options{}), serve.Options{Token: "sesame"})
	s.refuses(http.StatusUnauthorized, "settles the model's columns", "POST /predict", first)
	s.refuses(http.StatusBadRequest, "record 2", "POST /predict", first+`{"a": 1}`, token)
	s.refuses(http.StatusBadRequest, `"target"`, "POST /learn", first, token)
	s.refuses(http.StatusNotFound, `"1"`, "POST /learn", `{"id": 1, "target": 2}`, token)
	if s.learner.Schema() != nil {
		t.Fatal("a refused request has left a schema")
	}
	want := decoded[inferResponse](t, s.ok(infer, `{"inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 5], "data": [1, 2, 3, 4, 5]}]}`))
	for _, record := range []string{first, `{"a": 2, "b": 5, "c": 3, "d": 4, "e": 1}`} {
		if got := decoded[[]struct{ Prediction float32 }](t, s.ok("POST /predict", "["+record+"]", token)); got[0].Prediction != want.Outputs[0].Data[0] {
			t.Errorf("%s gets %v, want %v from the columns in the first record's order", record, got, want.Outputs[0].Data)
		}
	}
	s.ok("POST /learn", `{"ID": 1, "target": 2}`, token)
}

func TestAnExportIsServedByItsOwnColumns(t *testing.T) {
	trained := openLinear(t, nil, data.Options{Columns: []string{"e", "d", "c", "b", "id"}, Target: []string{"y"}, Missing: data.MissingSkip})
	record := data.Record{"id": 1, "b": 2, "c": 3, "d": 4, "e": 5, "y": 6}
	must(trained.Learn(t.Context(), record))(t)
	want := must(trained.Predict(t.Context(), "", record))(t)

	s := siteOf(t, openLinear(t, must(trained.Model())(t), data.Options{}), serve.Options{})
	const gap = `{"id": 1, "b": null, "c": 3, "d": 4, "e": 5, "y": 6}`
	for _, test := range [][2]string{{"POST /predict", `{"prediction":null}`}, {"POST /learn", "{}"}} {
		if got := s.ok(test[0], gap+jsonOf(record)).Body.String(); got != "["+test[1]+",\n"+`{"prediction":`+want.Label+"}]\n" {
			t.Errorf("%s: got %s, want the prediction %s", test[0], got, want.Label)
		}
	}
	if status := s.learner.Status(); status.Examples != 1 || status.Skipped != 1 {
		t.Errorf("got %s", jsonOf(status))
	}
}

func TestASeriesIsLearnedRowByRow(t *testing.T) {
	s := siteOf(t, openLinear(t, nil, data.Options{Window: 5, Target: []string{"level"}}), serve.Options{})
	s.ok("POST /learn", `{"level": 1} {"level": 2}`)
	s.refuses(http.StatusBadRequest, "window", "POST /predict", `{"level": 3}`)
	s.ok("POST /learn", `{"level": 3} {"level": 4} {"level": 5} {"level": 6} {"level": null}`)
	s.ok("POST /predict", `{"level": 3}`)
	if got := s.learner.Status().Examples; got != 1 {
		t.Errorf("learned from %d rows, want 1", got)
	}
}

func TestARowThatFailsInItsStepSaysHowManyWereLearned(t *testing.T) {
	s := siteOf(t, openLinear(t, nil, data.Options{}), serve.Options{})
	response := s.send(s.request("POST /learn", `{"x": [1, 2, 3, 4, 5], "target": 1} {"x": [1, 2, 3, 4, 5], "target": 1e38}`))
	if response.Code != http.StatusUnprocessableEntity || !strings.Contains(response.Body.String(), "first 1 ") || s.learner.Status().Examples != 1 {
		t.Errorf("got %d %s", response.Code, response.Body)
	}
}

func TestARefusedRequestLeavesNoNewLabelBehind(t *testing.T) {
	learner := must(fit.Open(orttest.Runtime(t), must(graph.Open("../testdata/corpus/mlp-legacy/model.onnx"))(t), fit.Config{}))(t)
	defer learner.Close()
	s := siteOf(t, learner, serve.Options{})
	row := func(label string) string { return jsonOf(data.Record{"x": features(0), "target": label}) }
	s.ok("POST /learn", row("cat"))
	s.ok("POST /learn", row("cat"))
	s.refuses(http.StatusBadRequest, "record 2", "POST /learn", row("dgo")+`{"x": [1], "target": "cat"}`)
	s.ok("POST /learn", row("dog"))
	if got := jsonOf(learner.Schema().Labels); got != `["cat","dog"]` {
		t.Errorf("the labels are %s", got)
	}
}
