package serve_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/onnxtrain/onnxtrain/serve"
)

// publicAddress is from a range for documentation. No test connects to it.
var publicAddress = net.ParseIP("192.0.2.1")

func TestLearningNeedsTheToken(t *testing.T) {
	s := newSite(t, serve.Options{Token: "sesame\n"})
	for _, s.address = range []net.IP{net.IPv6loopback, publicAddress} {
		id := s.address.String()
		s.ok(infer, inference(id, 0))
		s.ok("POST /predict", labelled(0))
		s.ok("GET /status", "")
		for route, body := range map[string]string{"POST /learn": labelled(0), feedback: `{"id": "` + id + `", "target": [0]}`} {
			for _, wrong := range []string{"", "Bearer", "Bearer ", "Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"} {
				response := s.refuses(http.StatusUnauthorized, "Authorization: Bearer", route, body, "Authorization: "+wrong)
				if got := response.Header().Get("WWW-Authenticate"); got != "Bearer" {
					t.Errorf("WWW-Authenticate is %q", got)
				}
			}
			s.ok(route, body, "Authorization: bearer sesame")
		}
	}
	if got := s.learner.Status().Examples; got != 4 {
		t.Errorf("learned from %d rows, want the 4 that came with the token", got)
	}
}

func TestWithoutATokenOnlyThisMachineTeaches(t *testing.T) {
	s := newSite(t, serve.Options{Token: " "})
	s.ok("POST /learn", labelled(0))
	s.address = publicAddress
	s.ok("POST /predict", labelled(0))
	s.refuses(http.StatusForbidden, "serve.Options.Token", "POST /learn", labelled(0), "Authorization: Bearer ")
}

var everyRoute = map[string]string{
	"POST /learn": labelled(0), "POST /predict": labelled(0), infer: inference("", 0),
	"GET /": "", "GET /status": "", "GET /metrics": "", "GET /v2/models/model": "",
}

func TestAPageOfAnotherOriginCanNeitherTeachNorRead(t *testing.T) {
	s := newSite(t, serve.Options{})
	for route, body := range everyRoute {
		for _, header := range []string{
			"Origin: https://other.example", "Origin: http://localhost:3000", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		} {
			s.refuses(http.StatusForbidden, "another origin", route, body, header, "Content-Type: text/plain")
		}
		header := s.ok(route, body, "Origin: http://localhost:8080", "Sec-Fetch-Site: same-origin").Header()
		if header.Get("Access-Control-Allow-Origin") != "" || header.Get("X-Content-Type-Options") != "nosniff" || header.Get("X-Frame-Options") != "DENY" {
			t.Errorf("%s has the headers %v", route, header)
		}
	}
	s.refuses(http.StatusMethodNotAllowed, "POST", "OPTIONS /learn", "", "Origin: https://other.example")
	link := []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}
	s.ok("GET /", "", link...)
	s.refuses(http.StatusForbidden, "another origin", "POST /learn", labelled(0), link...) // a form
}

// A page whose own name has come to mean this server sends requests that look like the server's own.
func TestAForeignHostNameIsRefused(t *testing.T) {
	s := newSite(t, serve.Options{Hosts: []string{"Model.Internal:80"}})
	for route, body := range everyRoute {
		for _, host := range []string{"other.example:8080", "localhost.other.example", "127.0.0.1.other.example"} {
			s.refuses(http.StatusForbidden, "serve.Options.Hosts", route, body, "Host: "+host, "Origin: http://"+host, "Sec-Fetch-Site: same-origin")
		}
		for _, host := range []string{"LOCALHOST", "127.0.0.1:8080", "[::1]:8080", "model.internal.:8080"} {
			s.ok(route, body, "Host: "+host)
		}
	}
	s = siteOf(t, s.learner, serve.Options{Token: "sesame"})
	s.address = publicAddress
	s.refuses(http.StatusForbidden, `"other.example"`, "GET /status", "", "Host: other.example")
	s.ok("GET /status", "", "Host: other.example", "Authorization: Bearer sesame")
	s.ok("GET /v2/health/ready", "", "Host: other.example")
}
