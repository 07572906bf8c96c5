package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/serve"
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

// animals are the model's four classes. The last would be markup in a page, and end a label in Prometheus's text.
var animals = []string{"cat", "dog", "émeu", `<img src=x>"\`}

// openLearner returns an MLP from "input", ten numbers, to "output" for the animals. A record holds the numbers under "x".
func openLearner(t testing.TB, config fit.Config) *fit.Learner {
	t.Helper()
	model := must(graph.Open("../testdata/corpus/mlp-legacy/model.onnx"))(t)
	first := data.Records([]data.Record{{"x": features(0), "animal": "cat"}, {"x": features(1), "animal": "dog"}})
	schema, _, err := data.Fit(t.Context(), first, must(data.NewTask(model, graph.Loss{}, nil))(t), data.Options{Target: []string{"animal"}, Classes: animals})
	check(t, err)
	config.Schema = schema
	learner := must(fit.Open(orttest.Runtime(t), model, config))(t)
	t.Cleanup(func() { check(t, learner.Close()) })
	return learner
}

// features gives the nth row, whose class is n%4.
func features(n int) []float32 {
	x := make([]float32, 10)
	x[n%4], x[4+n%5] = 3, 0.5
	return x
}

func jsonOf(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func labelled(n int) string { return jsonOf(data.Record{"x": features(n), "animal": animals[n%4]}) }

func asked(id string, n int) string { return jsonOf(data.Record{"id": id, "x": features(n)}) }

// inference is a request for some rows, with the data as JSON.
func inference(id string, rows ...int) string {
	var values []float32
	for _, n := range rows {
		values = slices.Concat(values, features(n))
	}
	return fmt.Sprintf(`{"id": %q, "inputs": [{"name": "input", "datatype": "FP32", "shape": [%d, 10], "data": %s}]}`, id, len(rows), jsonOf(values))
}

const (
	infer    = "POST /v2/models/model/infer"
	feedback = "POST /v2/models/model/feedback"
)

// site calls a handler without a socket, as if the requests had arrived at an address.
type site struct {
	*testing.T
	learner *fit.Learner
	handler http.Handler
	address net.IP
}

func newSite(t *testing.T, options serve.Options) site {
	t.Helper()
	return siteOf(t, openLearner(t, fit.Config{}), options)
}

func siteOf(t *testing.T, learner *fit.Learner, options serve.Options) site {
	return site{t, learner, serve.New(learner, options), net.IPv6loopback}
}

// request takes a method and a path, and headers as "Name: value".
func (s site) request(route, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	ctx := context.WithValue(s.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: s.address, Port: 8080})
	r := httptest.NewRequestWithContext(ctx, method, "http://localhost:8080"+path, strings.NewReader(body))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Set(name, value)
		}
	}
	return r
}

func (s site) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, r)
	return response
}

func (s site) ok(route, body string, headers ...string) *httptest.ResponseRecorder {
	s.Helper()
	response := s.send(s.request(route, body, headers...))
	if response.Code != http.StatusOK {
		s.Fatalf("%s %q: status %d: %s", route, headers, response.Code, response.Body)
	}
	return response
}

// refuses checks the status, that the error says the phrase, and that the learner is as it was.
func (s site) refuses(status int, phrase, route, body string, headers ...string) *httptest.ResponseRecorder {
	s.Helper()
	before := s.state()
	response := s.send(s.request(route, body, headers...))
	if cause := decoded[struct{ Error string }](s, response).Error; response.Code != status || !strings.Contains(cause, phrase) {
		s.Errorf("%s %.200s %q: got %d %q, want %d and %q", route, body, headers, response.Code, cause, status, phrase)
	}
	if s.state() != before {
		s.Errorf("%s %.200s changed the learner, whose status is now %s", route, body, jsonOf(s.learner.Status()))
	}
	return response
}

// state is the weights, the schema and the status, but for the clock and the counts of ids that were refused.
func (s site) state() string {
	status := s.learner.Status()
	status.Seconds, status.UnknownIDs, status.RepeatedIDs = 0, 0, 0
	return jsonOf(status) + string(must(must(s.learner.Model())(s).Bytes())(s))
}

func decoded[T any](t testing.TB, response *httptest.ResponseRecorder) (value T) {
	t.Helper()
	if err := json.Unmarshal(response.Body.Bytes(), &value); err != nil {
		t.Fatalf("%v in the body %q", err, response.Body)
	}
	return value
}
