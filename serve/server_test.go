package serve_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/serve"
)

// start serves on a free port of loopback. Stop returns once the server has.
func start(t *testing.T, learner *fit.Learner, options serve.Options) (url string, stop func()) {
	server := must(serve.Listen("127.0.0.1:0", options))(t)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(ctx, learner); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return server.URL(), stop
}

func TestListenRefusesWhatIsUnsafeOrUnusable(t *testing.T) {
	for _, test := range []struct {
		address string
		options serve.Options
		phrase  string
	}{
		{":0", serve.Options{}, "serve.Options.Token"},
		{"", serve.Options{}, "serve.Options.Token"},
		{"0.0.0.0:0", serve.Options{Token: "\n"}, "serve.Options.Token"},
		{"[::]:0", serve.Options{}, "serve.Options.Token"},
		{"8080", serve.Options{}, "like 127.0.0.1:8080"},
		{"127.0.0.1:0", serve.Options{KeyFile: "key.pem"}, "serve.Options.CertFile"},
	} {
		server, err := serve.Listen(test.address, test.options)
		if err == nil {
			check(t, server.Close())
		}
		if err == nil || !strings.Contains(err.Error(), test.phrase) {
			t.Errorf("%q: got %v, want %q", test.address, err, test.phrase)
		}
	}
}

func TestTLS(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"model.example"}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)
	write := func(kind string, content []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
		return path
	}
	learner := openLearner(t, fit.Config{})
	url, _ := start(t, learner, serve.Options{
		CertFile: write("CERTIFICATE", certificate), KeyFile: write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private))(t)),
	})
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(certificate))(t))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "model.example"}}}
	defer client.CloseIdleConnections()
	for url, want := range map[string]int{url: http.StatusOK, strings.Replace(url, "https", "http", 1): http.StatusBadRequest} {
		request := must(http.NewRequest(http.MethodPost, url+"/learn", strings.NewReader(labelled(0))))(t)
		request.Host = "model.example"
		response, err := client.Do(request)
		check(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s: status %d, want %d", url, response.StatusCode, want)
		}
	}
	if got := learner.Status().Examples; got != 1 {
		t.Errorf("learned from %d rows, want 1", got)
	}
}

// upload is a request to /learn whose body the server is waiting for.
type upload struct {
	net.Conn
	responses *bufio.Reader
}

func startUpload(t *testing.T, url string, length int) upload {
	conn := must(net.Dial("tcp", strings.TrimPrefix(url, "http://")))(t)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprintf(conn, "POST /learn HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", length)
	u := upload{conn, bufio.NewReader(conn)}
	u.expect(t, http.StatusContinue)
	return u
}

func (u upload) expect(t *testing.T, status int) {
	t.Helper()
	response, err := http.ReadResponse(u.responses, nil)
	check(t, err)
	if response.Body.Close(); response.StatusCode != status {
		t.Fatalf("status %d, want %d", response.StatusCode, status)
	}
}

func TestAStalledBodyTimesOut(t *testing.T) {
	t.Parallel()
	url, _ := start(t, openLearner(t, fit.Config{}), serve.Options{Timeout: time.Second})
	startUpload(t, url, 100).expect(t, http.StatusRequestTimeout)
}

func TestStoppingFinishesTheRequestsInProgress(t *testing.T) {
	t.Parallel()
	learner := openLearner(t, fit.Config{})
	url, stop := start(t, learner, serve.Options{})
	u, stopped := startUpload(t, url, len(labelled(0))), make(chan int64)
	go func() {
		stop()
		stopped <- learner.Status().Examples
	}()
	select {
	case <-stopped:
		t.Fatal("the server stopped before the request had ended")
	case <-time.After(100 * time.Millisecond):
	}
	fmt.Fprint(u, labelled(0))
	u.expect(t, http.StatusOK)
	if got := <-stopped; got != 1 {
		t.Errorf("learned from %d rows, want 1", got)
	}
}
