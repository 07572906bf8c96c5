package serve

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
)

// metrics writes Prometheus's text format, version 0.0.4.
func (h *handler) metrics(*http.Request, []byte) (reply, error) {
	var out exposition
	status := h.learner.Status()
	for _, counter := range []struct {
		name, help string
		value      int64
	}{
		{"scored_total", "Answers that were scored against their labels.", status.Total.Scored},
		{"expired_rows_total", "Rows that stopped waiting for a label.", status.Expired},
		{"unknown_ids_total", "Labels for which no row waited.", status.UnknownIDs},
		{"repeated_ids_total", "Rows and labels whose id had come before.", status.RepeatedIDs},
		{"drifts_total", "Times that the answers became worse.", status.Drifts},
	} {
		out.family(counter.name, "counter", counter.help)
		out.sample("", float64(counter.value))
	}
	out.family("steps", "gauge", "Updates that the weights hold. A guard or a rollback may undo some.")
	out.sample("", float64(status.Steps))
	out.family("examples", "gauge", "Labelled rows that those updates learned.")
	out.sample("", float64(status.Examples))
	out.family("waiting_rows", "gauge", "Rows that wait for a label.")
	out.sample("", float64(status.Waiting))
	out.family("guard_holding", "gauge", "1 while the guard serves earlier weights, since the new ones do worse on trusted rows.")
	out.sample("", map[bool]float64{true: 1}[status.Holding])

	windows := map[string]fit.StreamScores{"total": status.Total, "recent": status.Recent}
	out.family("score", "gauge", "Scores of the answers as they were given.")
	for _, window := range slices.Sorted(maps.Keys(windows)) {
		out.samples(windows[window].Scores, "metric", "window", window)
	}
	out.family("baseline", "gauge", "The accuracy, or for a regression the mean absolute error, of simple guesses.")
	for _, window := range slices.Sorted(maps.Keys(windows)) {
		out.samples(windows[window].Baselines, "guess", "window", window)
	}
	out.family("optimizer", "gauge", "What the optimizer has learned about its own settings.")
	out.samples(status.Optimizer, "name")
	h.traffic.write(&out)
	return reply{status: http.StatusOK, contentType: "text/plain; version=0.0.4; charset=utf-8", body: out.Bytes()}, nil
}

type exposition struct {
	bytes.Buffer
	name string
}

// family starts the samples of one metric.
func (e *exposition) family(name, kind, help string) {
	e.name = "onnxtrain_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", e.name, help, kind)
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// sample writes a line. Its labels come as a name, then a value.
func (e *exposition) sample(suffix string, value float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	if e.WriteString(e.name + suffix); pairs != nil {
		e.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	fmt.Fprintln(e, "", value)
}

// samples writes a line for each entry, whose key is the value of the first label.
func (e *exposition) samples(values map[string]float64, label string, others ...string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		e.sample("", values[key], append([]string{label, key}, others...)...)
	}
}

// durationBuckets are the upper bounds of the histogram, in seconds.
var durationBuckets = [...]float64{0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10}

// traffic counts requests by their route and status.
type traffic struct {
	mu        sync.Mutex
	durations map[outcome]histogram
}

type outcome struct {
	route  string
	status int
}

type histogram struct {
	count, seconds float64
	within         [len(durationBuckets)]float64
}

func (t *traffic) add(route string, status int, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.durations[outcome{route, status}]
	h.count, h.seconds = h.count+1, h.seconds+took.Seconds()
	for i, bound := range durationBuckets {
		if took.Seconds() <= bound {
			h.within[i]++
		}
	}
	t.durations[outcome{route, status}] = h
}

func (t *traffic) write(out *exposition) {
	t.mu.Lock()
	durations := maps.Clone(t.durations)
	t.mu.Unlock()
	out.family("request_duration_seconds", "histogram", "Time to answer a request.")
	inOrder := func(a, b outcome) int { return cmp.Or(cmp.Compare(a.route, b.route), a.status-b.status) }
	for _, key := range slices.SortedFunc(maps.Keys(durations), inOrder) {
		h, labels := durations[key], []string{"route", key.route, "code", strconv.Itoa(key.status)}
		for i, bound := range durationBuckets {
			out.sample("_bucket", h.within[i], append(labels, "le", fmt.Sprint(bound))...)
		}
		out.sample("_bucket", h.count, append(labels, "le", "+Inf")...)
		out.sample("_sum", h.seconds, labels...)
		out.sample("_count", h.count, labels...)
	}
}
