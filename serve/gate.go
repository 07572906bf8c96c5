package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// gate decides who may ask, and who may teach.
type gate struct {
	// token is the hash of [Options.Token], or nil. Hashes have one length, so comparing them tells nothing.
	token   *[sha256.Size]byte
	hosts   []string
	origins *http.CrossOriginProtection
}

func newGate(o Options) gate {
	g := gate{hosts: []string{"localhost"}, origins: http.NewCrossOriginProtection()}
	if token := strings.TrimSpace(o.Token); token != "" { // A header cannot carry the line ending of a secret's file.
		g.token = new(sha256.Sum256([]byte(token)))
	}
	if own, err := os.Hostname(); err == nil {
		g.hosts = append(g.hosts, hostName(own))
	}
	for _, host := range o.Hosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	return g
}

func (g gate) admit(r *http.Request, teaches bool) error {
	switch trusted := g.hasToken(r); {
	case g.crossOrigin(r):
		return refuse(http.StatusForbidden, "a web page of another origin may not use this server")
	case trusted:
		return nil
	case teaches && g.token != nil:
		return refuse(http.StatusUnauthorized, `learning needs the header "Authorization: Bearer TOKEN", with the value of serve.Options.Token`)
	case teaches && !isLocal(localAddr(r)):
		return refuse(http.StatusForbidden, "only this machine may teach, until serve.Options.Token is set")
	case !g.knowsHost(r):
		return refuse(http.StatusForbidden, "this server does not go by the name %s: add it to serve.Options.Hosts", fault.Quote(hostName(r.Host)))
	}
	return nil
}

func (g gate) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if g.token == nil || !strings.EqualFold(scheme, "Bearer") {
		return false
	}
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(given[:], g.token[:]) == 1
}

// crossOrigin holds reads to the standard library's rule for writes. A link to the report still works.
func (g gate) crossOrigin(r *http.Request) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	write := *r
	write.Method = http.MethodPost
	return g.origins.Check(&write) != nil
}

// knowsHost stops DNS rebinding, in which a page's own name comes to mean this server. Under TLS
// the browser has checked the name against the certificate, and it cannot reach a Unix socket.
func (g gate) knowsHost(r *http.Request) bool {
	_, isUnix := localAddr(r).(*net.UnixAddr)
	name := hostName(r.Host)
	return r.TLS != nil || isUnix || name == "" || net.ParseIP(name) != nil || slices.Contains(g.hosts, name)
}

func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// localAddr returns the address at which a request arrived, or nil if its server does not say.
func localAddr(r *http.Request) net.Addr {
	addr, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return addr
}

// isLocal reports whether only this machine can reach an address.
func isLocal(addr net.Addr) bool {
	switch addr := addr.(type) {
	case *net.TCPAddr:
		return addr.IP.IsLoopback()
	case *net.UnixAddr:
		return true
	}
	return false
}
