package serve

import (
	"net/http"

	"github.com/onnxtrain/onnxtrain/internal/report"
	"github.com/onnxtrain/onnxtrain/internal/version"
)

// status has the fields that "trainer stream --json" ends with.
func (h *handler) status(*http.Request, []byte) (reply, error) {
	s := h.learner.Status()
	return jsonReply(map[string]any{"steps": s.Steps, "examples": s.Examples, "seconds": s.Seconds, "prequential": s.Prequential()})
}

// page leaves out the config, which may tell of the machine: anyone who can predict can read this.
func (h *handler) page(*http.Request, []byte) (reply, error) {
	status, schema := h.learner.Status(), h.learner.Schema()
	run := report.Run{Title: h.options.Name, Versions: map[string]string{"onnxtrain": version.String()}, Confusion: status.Confusion, Stream: &status}
	for class := 0; schema != nil && class < len(status.Confusion); class++ {
		run.Labels = append(run.Labels, schema.Label(class))
	}
	body, err := report.Live(h.learner.Dir(), run)
	return reply{status: http.StatusOK, contentType: "text/html; charset=utf-8", body: body}, err
}
