package config

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/serve"
)

// Serve holds the settings of "trainer serve".
type Serve struct {
	// The model's name in the Open Inference Protocol.
	Name string `key:"name"`
	// The bearer token that learning needs. Give it as `TRAINER_SERVE_TOKEN`. No report or checkpoint holds it.
	Token Secret `key:"token"`
	// Names by which clients call the server over plain HTTP, besides `localhost` and the machine's own.
	Hosts []string `key:"hosts"`
	// A PEM certificate chain, which turns on TLS.
	CertFile Path `key:"cert_file"`
	// Its private key.
	KeyFile Path `key:"key_file"`
	// The largest body, after decompression.
	MaxBodyMB int `key:"max_body_mb" min:"1" max:"2047"`
	// The most rows in one request.
	MaxRows int `key:"max_rows" min:"1"`
	// The most predictions in progress, and the most requests that teach.
	MaxRequests int `key:"max_requests" min:"1" max:"1e6"`
	// The time for a request to arrive, wait and be answered.
	TimeoutSeconds float64 `key:"timeout_seconds" min:"0.001" max:"1e6"`
}

// Secret is a setting that no report, checkpoint or message repeats.
type Secret string

var secretType = reflect.TypeFor[Secret]()

func defaultServe() Serve {
	return Serve{
		Name: serve.DefaultName, MaxBodyMB: serve.DefaultMaxBodyMB, MaxRows: serve.DefaultMaxRows,
		MaxRequests: serve.DefaultMaxRequests, TimeoutSeconds: serve.DefaultTimeout.Seconds(),
	}
}

func (s Serve) validate() error {
	if strings.Contains(s.Name, "/") {
		return errors.New("serve.name is one part of a URL's path, so it cannot hold a slash")
	}
	return nil
}

// Options returns the library's form of these settings.
func (s Serve) Options() serve.Options {
	return serve.Options{
		Name: s.Name, Token: string(s.Token), Hosts: s.Hosts, CertFile: string(s.CertFile), KeyFile: string(s.KeyFile),
		MaxBodyMB: s.MaxBodyMB, MaxRows: s.MaxRows, MaxRequests: s.MaxRequests, Timeout: time.Duration(s.TimeoutSeconds * float64(time.Second)),
	}
}
