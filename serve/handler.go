package serve

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

type handler struct {
	learner *fit.Learner
	options Options
	gate    gate
	// Each kind of work has its own lane, so that a backlog of labels holds up no prediction.
	predicting, learning, reading *lane
	traffic                       traffic
}

// New returns the routes that the package's description lists. Under a prefix, wrap it in
// [http.StripPrefix]. Close the learner once the server has stopped.
func New(learner *fit.Learner, options Options) http.Handler {
	o := options.withDefaults()
	h := &handler{
		learner: learner, options: o, gate: newGate(o),
		predicting: newLane(o), learning: newLane(o), reading: newLane(o), traffic: traffic{durations: map[outcome]histogram{}},
	}
	mux := http.NewServeMux()
	for path, r := range map[string]route{
		"/{$}":                        {http.MethodGet, "report", h.reading, h.page},
		"/status":                     {http.MethodGet, "status", h.reading, h.status},
		"/metrics":                    {http.MethodGet, "metrics", h.reading, h.metrics},
		"/predict":                    {http.MethodPost, "predict", h.predicting, h.predict},
		"/learn":                      {http.MethodPost, "learn", h.learning, h.learn},
		"/v2":                         {http.MethodGet, "metadata", h.reading, h.serverMetadata},
		"/v2/models/{model}":          {http.MethodGet, "metadata", h.reading, h.modelMetadata},
		"/v2/models/{model}/ready":    {http.MethodGet, "metadata", h.reading, h.modelReady},
		"/v2/models/{model}/infer":    {http.MethodPost, "infer", h.predicting, h.infer},
		"/v2/models/{model}/feedback": {http.MethodPost, "feedback", h.learning, h.feedback},
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, request *http.Request) { h.serve(w, request, r) })
	}
	// A probe learns nothing from these, so it needs no known host name, and never waits in a lane.
	mux.HandleFunc("GET /v2/health/live", health)
	mux.HandleFunc("GET /v2/health/ready", health)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		h.failure(refuse(http.StatusNotFound, "there is no route %s %s", r.Method, fault.Quote(r.URL.Path))).send(w)
	})
	return mux
}

type route struct {
	method string
	// name is the route's label in the metrics.
	name   string
	lane   *lane
	answer func(r *http.Request, body []byte) (reply, error)
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, to route) {
	started := time.Now()
	answer, err := h.dispatch(w, r, to)
	if err != nil {
		answer = h.failure(err)
	}
	h.traffic.add(to.name, answer.status, time.Since(started))
	// A client that does not read must not keep its connection for ever. Not every writer has deadlines.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.options.Timeout))
	answer.send(w)
}

func (h *handler) dispatch(w http.ResponseWriter, r *http.Request, to route) (reply, error) {
	if r.Method != to.method && (r.Method != http.MethodHead || to.method != http.MethodGet) {
		w.Header().Set("Allow", to.method)
		return reply{}, refuse(http.StatusMethodNotAllowed, "this route takes %s", to.method)
	}
	if err := h.gate.admit(r, to.lane == h.learning); err != nil {
		return reply{}, err
	}
	if name := r.PathValue("model"); name != "" && name != h.options.Name {
		return reply{}, refuse(http.StatusNotFound, "there is no model %s: this server has %q", fault.Quote(name), h.options.Name)
	}
	return to.lane.run(w, r, to.answer)
}

// reply is a whole response, so that a failure halfway can still become an error's status.
type reply struct {
	status      int
	contentType string
	body        []byte
	// jsonLength is above 0 if binary tensors follow the JSON.
	jsonLength int
}

func jsonReply(value any) (reply, error) {
	body, err := json.Marshal(value)
	return reply{status: http.StatusOK, contentType: "application/json", body: append(body, '\n')}, err
}

func (a reply) send(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", a.contentType)
	header.Set("Content-Length", strconv.Itoa(len(a.body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	if a.jsonLength > 0 {
		header.Set(jsonLengthHeader, strconv.Itoa(a.jsonLength))
	}
	switch a.status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // An error means that the client has left.
}
