package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// DefaultAddress is one that only this machine can reach.
const DefaultAddress = "127.0.0.1:8080"

// Server is an open port, on which [Server.Serve] answers.
type Server struct {
	options  Options
	listener net.Listener
	// tls is nil for plain HTTP.
	tls *tls.Config
}

// Listen opens a TCP address. It refuses one that other machines can reach, unless there is a token.
func Listen(address string, options Options) (*Server, error) {
	s := &Server{options: options.withDefaults()}
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, usererr.Errorf("cannot listen on %q, which should be like %s: %w", address, DefaultAddress, err)
	}
	if !isLocal(addr) && newGate(options).token == nil {
		return nil, usererr.Errorf("other machines can reach %q, and could teach the model anything: set serve.Options.Token, or listen on %s", address, DefaultAddress)
	}
	if options.CertFile != "" || options.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return nil, usererr.Errorf("TLS needs a matching serve.Options.CertFile and serve.Options.KeyFile: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	if s.listener, err = net.ListenTCP("tcp", addr); err != nil {
		return nil, err
	}
	return s, nil
}

// URL returns where the server is, with the port that the system chose if the address had 0.
func (s *Server) URL() string {
	if s.tls != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Serve answers with the handler of [New] until ctx ends. It then closes the port, gives the
// requests in progress their time to finish, and returns nil. Closing the learner saves it.
func (s *Server) Serve(ctx context.Context, learner *fit.Learner) error {
	o := s.options
	server := &http.Server{
		Handler: New(learner, o), TLSConfig: s.tls, ErrorLog: log.New(warnings(o.Warn), "", 0),
		ReadTimeout: o.Timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	stopped := make(chan error, 1)
	go func() {
		if s.tls != nil {
			stopped <- server.ServeTLS(s.listener, "", "")
		} else {
			stopped <- server.Serve(s.listener)
		}
	}()
	var err error
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		o.Warn(errors.New("some requests were cut off, since they did not finish within serve.Options.Timeout"))
	}
	return errors.Join(err, server.Close())
}

// Close gives up the port of a server that is not serving. Closing twice is harmless.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// warnings takes the log of an [http.Server].
type warnings func(error)

func (warn warnings) Write(line []byte) (int, error) {
	// A failed handshake is the client's fault, and any port scan would fill the log with them.
	if text := strings.TrimSpace(string(line)); !strings.Contains(text, "TLS handshake error") {
		warn(errors.New(text))
	}
	return len(line), nil
}
