package serve

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// heldBodies is how many bodies of the largest size a lane holds in memory at once.
const heldBodies = 4

var errBusy = refuse(http.StatusTooManyRequests, "the server is busy: try again later")

// lane bounds the requests of one kind: their number, their size and their time.
type lane struct {
	options Options
	// A request is admitted from its first byte, and is running while it is parsed and computed.
	admitted, running chan struct{}
	heldBytes         atomic.Int64
}

func newLane(o Options) *lane {
	const runningPerCore = 4 // More than one, so that a large request does not hold up small ones.
	return &lane{options: o, admitted: make(chan struct{}, o.MaxRequests), running: make(chan struct{}, runningPerCore*runtime.GOMAXPROCS(0))}
}

func (l *lane) maxBytes() int64 { return int64(l.options.MaxBodyMB) << 20 }

// run reads a request's body, and calls answer in its turn.
func (l *lane) run(w http.ResponseWriter, r *http.Request, answer func(*http.Request, []byte) (reply, error)) (a reply, err error) {
	if r.ContentLength > l.maxBytes() {
		return reply{}, l.tooLarge()
	}
	select {
	case l.admitted <- struct{}{}:
		defer func() { <-l.admitted }()
	default:
		return reply{}, errBusy
	}
	deadline := time.Now().Add(l.options.Timeout)
	held := &heldBody{lane: l}
	defer held.release()
	if err := held.read(w, r, deadline); err != nil {
		return reply{}, err
	}

	ctx, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	select {
	case l.running <- struct{}{}:
		defer func() { <-l.running }()
		a, err = answer(r.WithContext(ctx), held.bytes)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the request took longer than serve.Options.Timeout, %v: %w", l.options.Timeout, err)
	}
	return a, err
}

func (l *lane) tooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "the body is larger than serve.Options.MaxBodyMB, %d MB", l.options.MaxBodyMB)
}

// heldBody counts a body against its lane's memory as it arrives, so that a length alone reserves nothing.
type heldBody struct {
	lane  *lane
	bytes []byte
}

func (b *heldBody) read(w http.ResponseWriter, r *http.Request, deadline time.Time) error {
	if r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	connection := http.NewResponseController(w) // Not every writer has deadlines.
	_ = connection.SetReadDeadline(deadline)
	body, err := decompressed(r)
	if err == nil {
		_, err = io.CopyBuffer(b, body, make([]byte, 4<<10))
	}
	switch {
	case err == nil:
		_ = connection.SetReadDeadline(time.Time{}) // A deadline that passes would cancel the connection's later requests.
		return nil
	case errors.As(err, new(refusal)):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body did not arrive within serve.Options.Timeout, %v", b.lane.options.Timeout)
	}
	return badRequest("the body cannot be read: %w", err)
}

func (b *heldBody) Write(p []byte) (int, error) {
	b.bytes = append(b.bytes, p...)
	switch held := b.lane.heldBytes.Add(int64(len(p))); {
	case int64(len(b.bytes)) > b.lane.maxBytes():
		return 0, b.lane.tooLarge()
	case held > heldBodies*b.lane.maxBytes():
		return 0, errBusy
	}
	return len(p), nil
}

func (b *heldBody) release() { b.lane.heldBytes.Add(-int64(len(b.bytes))) }

// decompressed undoes the encodings that Triton's clients offer.
func decompressed(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		return gzip.NewReader(r.Body)
	case "deflate":
		return zlib.NewReader(r.Body)
	default:
		return nil, refuse(http.StatusUnsupportedMediaType, "the Content-Encoding is %s; it may be gzip or deflate", fault.Quote(encoding))
	}
}

func (h *handler) checkRows(rows int) error {
	if rows > h.options.MaxRows {
		return refuse(http.StatusRequestEntityTooLarge, "the request has more rows than serve.Options.MaxRows, %d", h.options.MaxRows)
	}
	return nil
}
