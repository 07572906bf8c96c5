package serve

import (
	"cmp"
	"time"
)

// The defaults of [Options].
const (
	DefaultName        = "model"
	DefaultMaxBodyMB   = 8
	DefaultMaxRows     = 4096
	DefaultMaxRequests = 256
	DefaultTimeout     = 30 * time.Second
)

// Options says who may use a handler, and how much. The zero value suits a client on the same machine.
type Options struct {
	// Name is the model's name in the Open Inference Protocol.
	Name string

	// Token, if set, is what a request that teaches must send as "Authorization: Bearer TOKEN".
	// Without one, only this machine may teach.
	Token string
	// Hosts lists the names by which clients call this server over plain HTTP, besides its addresses,
	// localhost and the machine's own name. Others are refused, since a web page can point a name
	// of its own at any address.
	Hosts []string

	// MaxBodyMB bounds a request's body, and MaxRows its records or the first axis of its tensors.
	MaxBodyMB, MaxRows int
	// MaxRequests is how many predictions may be in progress, and as many requests that teach.
	// One more gets status 429 at once.
	MaxRequests int
	// Timeout is how long a request may take to arrive, wait for its turn, and be answered.
	Timeout time.Duration

	// CertFile and KeyFile are the PEM files with which [Listen] serves TLS.
	CertFile, KeyFile string

	// Warn, if set, is told of each failure that is not the client's fault, from any goroutine.
	Warn func(error)
	// Reword, if set, changes the text of an error before a client gets it.
	Reword func(string) string
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, DefaultName)
	o.MaxBodyMB, o.MaxRows = cmp.Or(max(o.MaxBodyMB, 0), DefaultMaxBodyMB), cmp.Or(max(o.MaxRows, 0), DefaultMaxRows)
	o.MaxRequests, o.Timeout = cmp.Or(max(o.MaxRequests, 0), DefaultMaxRequests), cmp.Or(max(o.Timeout, 0), DefaultTimeout)
	if o.Warn == nil {
		o.Warn = func(error) {}
	}
	if o.Reword == nil {
		o.Reword = func(text string) string { return text }
	}
	return o
}
