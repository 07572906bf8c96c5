// Package serve puts a [fit.Learner] behind HTTP. [New] returns a handler for a server of your own,
// and [Listen] makes the server too.
//
//	POST /predict                   answers JSON records, in the user's own columns and labels
//	POST /learn                     learns from records, or labels earlier ones by their id
//	     /v2/…                      the Open Inference Protocol, with binary tensors
//	POST /v2/models/NAME/feedback   labels an inference request by its id
//	GET  /status, /metrics, /       the scores as JSON, for Prometheus, and as a page
//
// Whoever reaches the handler may predict and read the scores. Learning takes [Options.Token], or,
// where there is none, a connection from this machine. Web pages of other origins are refused.
//
// An error is the object {"error": "the cause"}. A request that gets a 4xx status has changed nothing.
package serve
