package serve_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/serve"
)

func (s site) shows(route string, phrases ...string) string {
	s.Helper()
	text := s.ok(route, "").Body.String()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			s.Errorf("%s lacks %q:\n%s", route, phrase, text)
		}
	}
	return text
}

func TestStatusAndMetricsCountWhatHappened(t *testing.T) {
	s := newSite(t, serve.Options{})
	s.shows("GET /status", `"examples":0`)
	s.ok("POST /learn", history(12))
	s.ok("POST /predict", asked("a", 0))
	s.send(s.request("POST /predict", "{"))
	status := decoded[struct {
		Examples    int
		Prequential struct {
			Accuracy  json.Number
			Baselines map[string]float64
			Recent    struct{ Scored int }
		}
	}](t, s.ok("GET /status", ""))
	if p := status.Prequential; status.Examples != 12 || p.Recent.Scored == 0 || len(p.Baselines) != 2 {
		t.Errorf("got %+v", status)
	}
	text := s.shows("GET /metrics", "\nonnxtrain_examples 12\n", "\nonnxtrain_waiting_rows 1\n",
		`onnxtrain_score{metric="accuracy",window="total"} `+status.Prequential.Accuracy.String()+"\n",
		`onnxtrain_baseline{guess="previous",window="total"} 0`+"\n",
		`onnxtrain_request_duration_seconds_bucket{route="predict",code="400",le="+Inf"} 1`+"\n")
	grammar := regexp.MustCompile(`^(# (HELP|TYPE) \w+ .+|\w+(\{(\w+="([^"\\]|\\["\\n])*",?)+\})? [-+.e\d]+)\n$`)
	for line := range strings.Lines(text) {
		if !grammar.MatchString(line) {
			t.Errorf("%q is not in Prometheus's format", line)
		}
	}
}

func TestTheReportShowsScoresAndIncidentsAcrossRestarts(t *testing.T) {
	var trusted []data.Record
	var wrong string
	for i := range 40 {
		trusted = append(trusted, data.Record{"x": features(i), "animal": animals[i%4]})
		wrong += strings.Repeat(jsonOf(data.Record{"x": features(i), "animal": animals[(i+1)%4]}), 5)
	}
	config := fit.Config{Dir: t.TempDir(), Stream: fit.Stream{Trusted: data.Records(trusted), ReportEvery: 50}}
	s := siteOf(t, openLearner(t, config), serve.Options{Name: "<script>"})
	s.shows("GET /", "Nothing has been measured yet")
	s.ok("POST /learn", history(330))
	s.shows("GET /", "330 examples", "accuracy of guessing the previous label", "Optimizer", "Nothing has happened")
	s.ok("POST /learn", wrong)
	check(t, s.learner.Close())

	s = siteOf(t, openLearner(t, config), serve.Options{Name: "<script>"})
	page := s.shows("GET /", "the error has risen", "last good state", `class="Drifted"`, `class="Guarded"`, "&lt;script&gt;", "&lt;img src=x&gt;", `http-equiv="refresh"`)
	if markup := regexp.MustCompile(`<script|<img|ZgotmplZ|NaN`).FindString(page); markup != "" {
		t.Errorf("the page holds %q", markup)
	}
	if curve := regexp.MustCompile(`points="([^"]*)"`).FindStringSubmatch(page); len(strings.Fields(curve[1])) < 6 {
		t.Errorf("the curve %s lacks what the log holds from before the restart", curve[1])
	}
}
