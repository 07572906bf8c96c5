package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Client downloads into a cache. It is safe for concurrent use, by goroutines and by processes.
type Client struct {
	// Cache is the folder that holds the downloads. It is required.
	Cache string
	// Endpoint is the hub's address. The default is https://huggingface.co.
	Endpoint string
	// Token opens private and gated models. It is sent only to the scheme, host and port of Endpoint.
	Token string
	// Offline uses the cache alone. The cache also serves whenever the hub cannot be reached.
	Offline bool
	// Timeout is how long the hub may stay silent. The default is 30 seconds.
	Timeout time.Duration
	// Transport makes the requests. The default is [http.DefaultTransport].
	Transport http.RoundTripper
	// Progress, if set, is called as a file's bytes arrive.
	Progress func(Progress)
}

// Progress says how far the download of one file has come, in bytes.
type Progress struct {
	File        string // its path in the repository
	Done, Total int64
}

// FromEnvironment returns the client that these variables describe, as they do for Python: HF_ENDPOINT,
// HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_TOKEN_PATH, HF_HUB_DISABLE_IMPLICIT_TOKEN, HF_HUB_OFFLINE and
// HF_HUB_DOWNLOAD_TIMEOUT.
func FromEnvironment() (*Client, error) {
	home := pathVariable("HF_HOME")
	if home == "" {
		home = within(cmp.Or(pathVariable("XDG_CACHE_HOME"), inUserHome(".cache")), "huggingface")
	}
	seconds, _ := strconv.Atoi(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"))
	c := &Client{
		Cache:    cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), within(home, "hub")),
		Endpoint: os.Getenv("HF_ENDPOINT"),
		Offline:  isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		Timeout:  time.Duration(max(seconds, 0)) * time.Second,
	}
	if c.Cache == "" {
		return nil, errors.New("there is no home folder to keep downloads in: set HF_HOME")
	}
	if isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		return c, nil
	}
	c.Token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if c.Token == "" {
		stored, err := os.ReadFile(cmp.Or(pathVariable("HF_TOKEN_PATH"), within(home, "token")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("reading the hub's token: %w", err)
		}
		c.Token = strings.TrimSpace(string(stored))
	}
	return c, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
}

// pathVariable expands a leading ~, which a service manager or container passes on as it is.
func pathVariable(name string) string {
	value := os.Getenv(name)
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return inUserHome(rest)
	}
	return value
}

func inUserHome(name string) string {
	home, _ := os.UserHomeDir()
	return within(home, name)
}

// within is empty if dir is, so that an unknown folder never becomes the working directory.
func within(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}
