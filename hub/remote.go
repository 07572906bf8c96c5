package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxListingBytes = 64 << 20
	maxRedirects    = 10
)

// etagPattern admits only what is safe as a file's name.
var etagPattern = regexp.MustCompile(`^\w[\w-]{0,127}$`)

// remote is one repository, as the hub serves it.
type remote struct {
	client   *Client
	endpoint *url.URL
	repo     string
}

// ErrUnreachable marks a failure of the network or the server, which another try may not meet.
var ErrUnreachable = errors.New("the hub cannot be reached")

// passingError is an [ErrUnreachable] in words of its own.
type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

func (passingError) Is(target error) bool { return target == ErrUnreachable }

func isPassing(err error) bool { return errors.Is(err, ErrUnreachable) }

func newRemote(c *Client, repo string) (*remote, error) {
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(c.Endpoint, "https://huggingface.co"), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("the hub's endpoint (HF_ENDPOINT) must be an address such as https://huggingface.co")
	}
	return &remote{client: c, endpoint: endpoint, repo: repo}, nil
}

// list returns a revision's commit and the paths of its files.
func (r *remote) list(ctx context.Context, revision string) (commit string, files []string, err error) {
	response, err := r.request(ctx, http.MethodGet, "/api/models/"+r.repo+"/revision/"+url.PathEscape(revision), 0)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	var listing struct {
		SHA      string
		Siblings []struct{ RFilename string }
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(&listing)
	if err != nil || !commitPattern.MatchString(listing.SHA) || len(listing.Siblings) == 0 {
		return "", nil, passingError{fmt.Errorf("%s did not answer with a list of files", r.endpoint.Host)}
	}
	for _, sibling := range listing.Siblings {
		files = append(files, sibling.RFilename)
	}
	return listing.SHA, files, nil
}

// blob is a file's content, as the hub describes it.
type blob struct {
	etag string
	size int64
}

func (r *remote) describe(ctx context.Context, commit, file string) (blob, error) {
	response, err := r.request(ctx, http.MethodHead, r.route(commit, file), 0)
	if err != nil {
		return blob{}, err
	}
	defer response.Body.Close()
	header := response.Header
	etag := header.Get("Etag")
	for hop := response; hop != nil; hop = hop.Request.Response {
		etag = cmp.Or(hop.Header.Get("X-Linked-Etag"), etag) // the hub's word outranks that of a host it redirects to
	}
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	size, err := strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64)
	if err != nil || size < 0 || !etagPattern.MatchString(etag) {
		return blob{}, fmt.Errorf("%s gives no size and checksum for it", r.endpoint.Host)
	}
	return blob{etag: etag, size: size}, nil
}

func (r *remote) route(commit, file string) string {
	return (&url.URL{Path: "/" + r.repo + "/resolve/" + commit + "/" + file}).EscapedPath()
}

// request asks for a route from a byte offset on. The request ends if the server stays silent for too long.
func (r *remote) request(ctx context.Context, method, route string, from int64) (*http.Response, error) {
	watch := newWatchdog(ctx, cmp.Or(r.client.Timeout, 30*time.Second))
	request, err := http.NewRequestWithContext(watch.ctx, method, r.endpoint.String()+route, nil)
	if err != nil {
		watch.stop()
		return nil, err
	}
	request.Header.Set("User-Agent", "onnxtrain")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges count the file's own bytes
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	response, err := (&http.Client{Transport: r, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		watch.stop()
		if inner := (*url.Error)(nil); errors.As(err, &inner) {
			err = inner.Err // the address of a download is signed, so it is a secret too
		}
		return nil, passingError{fmt.Errorf("%s cannot be reached: %w", r.endpoint.Host, err)}
	}
	watch.body, response.Body = response.Body, watch
	if response.StatusCode >= http.StatusBadRequest {
		watch.Close()
		return nil, r.refusal(response)
	}
	return response, nil
}

// RoundTrip adds the token to each request for the hub itself. net/http would pass a header on to a
// subdomain or another port, and downloads are redirected to such hosts.
func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.client.Token != "" && request.URL.Scheme == r.endpoint.Scheme && request.URL.Host == r.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+r.client.Token)
	}
	return cmp.Or(r.client.Transport, http.DefaultTransport).RoundTrip(request)
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return errors.New("it redirects too often")
	}
	// The hub describes a large file in the redirect to its storage, which knows no checksum.
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	return nil
}

func (r *remote) refusal(response *http.Response) error {
	status := fmt.Sprintf("%s answers %d %s", r.endpoint.Host, response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.Header.Get("X-Error-Code"); {
	case response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests:
		return passingError{errors.New(status)}
	case code == "RevisionNotFound":
		return fmt.Errorf("the repository has no such branch, tag or commit (%s)", status)
	case code == "GatedRepo":
		return fmt.Errorf("the model is gated: accept its terms on its page, and set HF_TOKEN to a token of that account (%s)", status)
	case r.client.Token == "":
		return fmt.Errorf("%s: check the name and revision, and set HF_TOKEN if the model is private", status)
	}
	return fmt.Errorf("%s: check the name and revision, and that the token may read the model", status)
}

// watchdog is a response's body. It cancels the request once no byte has come for a while.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	body    io.ReadCloser
}

func newWatchdog(ctx context.Context, timeout time.Duration) *watchdog {
	w := &watchdog{timeout: timeout}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(timeout, func() { w.cancel(fmt.Errorf("nothing came for %v", timeout)) })
	return w
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.timeout)
	n, err := w.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = passingError{fmt.Errorf("the connection broke: %w", err)}
	}
	return n, err
}

func (w *watchdog) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
