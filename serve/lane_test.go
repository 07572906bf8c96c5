package serve_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/serve"
)

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(io.WriteString(packer, text))(t)
	check(t, packer.Close())
	return packed.String()
}

func TestBodiesAndRowsHaveLimits(t *testing.T) {
	s := newSite(t, serve.Options{MaxBodyMB: 1, MaxRows: 2})
	largest := labelled(0) + strings.Repeat(" ", 1<<20-len(labelled(0)))
	s.ok("POST /learn", largest)
	s.ok("POST /learn", gzipped(t, largest), "Content-Encoding: gzip")
	s.refuses(http.StatusRequestEntityTooLarge, "MaxBodyMB, 1 MB", "POST /learn", largest+" ")
	s.refuses(http.StatusRequestEntityTooLarge, "MaxBodyMB, 1 MB", "POST /learn", gzipped(t, largest+" "), "Content-Encoding: gzip")
	s.refuses(http.StatusBadRequest, "gzip", "POST /learn", labelled(0), "Content-Encoding: gzip")
	s.refuses(http.StatusUnsupportedMediaType, `"br"`, "POST /learn", labelled(0), "Content-Encoding: br")

	s.ok(infer, inference("two", 0, 1))
	s.ok("POST /learn", strings.Repeat(labelled(0), 2))
	s.refuses(http.StatusRequestEntityTooLarge, "MaxRows, 2", infer, inference("three", 0, 1, 2))
	s.refuses(http.StatusRequestEntityTooLarge, "MaxRows, 2", "POST /learn", strings.Repeat(labelled(0), 3))
	s.refuses(http.StatusRequestEntityTooLarge, "MaxRows, 2", "POST /predict", "["+strings.Repeat(labelled(0)+",", 3))
}

func TestWaitingRowsHaveALimit(t *testing.T) {
	s := siteOf(t, openLearner(t, fit.Config{Stream: fit.Stream{MaxWaiting: 2}}), serve.Options{})
	for _, id := range []string{"a", "b", "c"} {
		s.ok("POST /predict", asked(id, 0))
	}
	s.refuses(http.StatusNotFound, `"a"`, "POST /learn", `{"id": "a", "animal": "cat"}`)
	s.ok("POST /learn", `{"id": "b", "animal": "cat"}`)
}

// stall starts a request, and returns once the handler has read the body so far. Finish ends the body, and gives the status.
func (s site) stall(route, body string) (finish func() int) {
	reader, writer := io.Pipe()
	request, status := s.request(route, ""), make(chan int)
	request.Body, request.ContentLength = reader, -1
	go func() {
		defer reader.Close()
		status <- s.send(request).Code
	}()
	must(io.WriteString(writer, body))(s)
	must(io.WriteString(writer, " "))(s)
	return func() int {
		check(s, writer.Close())
		return <-status
	}
}

func TestOverloadIsRefusedAtOnceAndInItsOwnLane(t *testing.T) {
	s := newSite(t, serve.Options{MaxRequests: 1})
	finish := s.stall("POST /learn", labelled(0))
	if s.refuses(http.StatusTooManyRequests, "busy", "POST /learn", labelled(1)).Header().Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	s.ok("POST /predict", labelled(1))
	s.ok("GET /status", "")
	if status := finish(); status != http.StatusOK {
		t.Errorf("the first request got %d", status)
	}
	s.ok("POST /learn", labelled(1))
}

func TestLargeBodiesTogetherAreAnOverload(t *testing.T) {
	s := newSite(t, serve.Options{MaxBodyMB: 1})
	large := labelled(0) + strings.Repeat(" ", 1_000_000)
	var stalled []func() int
	for range 4 {
		stalled = append(stalled, s.stall("POST /predict", large))
	}
	s.refuses(http.StatusTooManyRequests, "busy", "POST /predict", large)
	s.ok("POST /predict", labelled(0))
	for _, finish := range stalled {
		finish()
	}
	s.ok("POST /predict", large)
}

// afterATick is a body that takes time by any clock. Windows' can stand still for milliseconds.
type afterATick struct{ io.ReadCloser }

func (a afterATick) Read(p []byte) (int, error) {
	for start := time.Now(); time.Since(start) == 0; {
		time.Sleep(time.Millisecond)
	}
	return a.ReadCloser.Read(p)
}

func TestARequestThatRunsOutOfTimeIsNotLearned(t *testing.T) {
	s := newSite(t, serve.Options{Timeout: time.Nanosecond})
	handler := s.handler
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = afterATick{r.Body}
		handler.ServeHTTP(w, r)
	})
	for range 20 { // A request whose time is over may still get its turn.
		s.refuses(http.StatusServiceUnavailable, "serve.Options.Timeout", "POST /learn", labelled(0))
	}
}
