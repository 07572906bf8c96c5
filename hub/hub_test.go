package hub_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
)

func fetch(t *testing.T, c *hub.Client, name string) hub.File {
	t.Helper()
	file, err := c.Model(t.Context(), name)
	must(t, err)
	_, err = graph.Open(file.Path)
	must(t, err)
	return file
}

func refused(t *testing.T, c *hub.Client, name, want string) {
	t.Helper()
	if _, err := c.Model(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
		t.Errorf("%s: got %v, want an error with %q", name, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, content, 0o666))
}

func weightsBlob(c *hub.Client) string {
	return filepath.Join(c.Cache, "models--owner--tiny", "blobs", fmt.Sprintf("%x", sha256.Sum256(weights)))
}

// hasLinks is false on a Windows that lets only administrators make them.
func hasLinks(t *testing.T) bool {
	link := filepath.Join(t.TempDir(), "link")
	_ = os.Symlink("target", link)
	_, err := os.Lstat(link)
	return err == nil || runtime.GOOS != "windows"
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]hub.Name{
		"hf://a/b":                     {Repo: "a/b"},
		"hf://a/b/":                    {Repo: "a/b"},
		"hf://a/b-1.5/onnx/m.onnx@v1":  {Repo: "a/b-1.5", Path: "onnx/m.onnx", Revision: "v1"},
		"hf://a/b@refs/pr/1":           {Repo: "a/b", Revision: "refs/pr/1"},
		"hf://a/b@v1/onnx/model.onnx":  {Repo: "a/b", Path: "onnx/model.onnx", Revision: "v1"},
		"hf://a":                       {},
		"hf://../b":                    {},
		"hf://a/b/../c":                {},
		"hf://a/b@":                    {},
		"hf://a/b@../../x":             {},
		"https://huggingface.co/a/b/c": {},
	} {
		if got, err := hub.ParseName(text); got != want || (err == nil) != (want.Repo != "") {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestModelComesWithItsWeightsAndTokenizer(t *testing.T) {
	_, c := newHub(t)
	last := map[string]hub.Progress{}
	c.Progress = func(p hub.Progress) { last[p.File] = p }
	file := fetch(t, c, name)
	if want := name + "/onnx/model.onnx@" + firstCommit; file.Name.String() != want {
		t.Errorf("the name is %s, want %s", file.Name, want)
	}
	if p := last["onnx/weights.bin"]; len(last) != 4 || p.Done != 4000 || p.Total != 4000 {
		t.Errorf("downloaded %v, want the model, its weights and two tokenizer files", last)
	}
	repo := filepath.Join(c.Cache, "models--owner--tiny")
	snapshot := filepath.Join(repo, "snapshots", firstCommit)
	if got := hub.Find(file.Path, "tokenizer.json"); got != filepath.Join(snapshot, "tokenizer.json") || hub.Find(file.Path, "config.json") != "" {
		t.Errorf("found the tokenizer at %q, and a config at %q", got, hub.Find(file.Path, "config.json"))
	}
	// This is what git hash-object and Python's cache call a file that holds {}.
	target, _ := os.Readlink(filepath.Join(snapshot, "tokenizer_config.json"))
	if hasLinks(t) && filepath.ToSlash(target) != "../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b" {
		t.Errorf("the link leads to %q", target)
	}
	if ref, _ := os.ReadFile(filepath.Join(repo, "refs", "main")); string(ref) != firstCommit {
		t.Errorf("refs/main holds %q", ref)
	}
}

func TestTheCacheServesWithoutTheHub(t *testing.T) {
	h, c := newHub(t)
	c.Offline = true
	refused(t, c, name, "HF_HUB_OFFLINE")
	c.Offline = false
	first := fetch(t, c, name+"@refs/pr/1")
	h.seen()
	pinned := fetch(t, c, first.Name.String())
	c.Offline = true
	offline := fetch(t, c, name+"@refs/pr/1")
	refused(t, c, name+"/onnx/model_int8.onnx@refs/pr/1", "not in the cache")
	if requests := h.seen(); len(requests) > 0 {
		t.Errorf("asked for %s", requests[0].URL)
	}
	c.Offline = false
	h.meddle = func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true }
	if down := fetch(t, c, name+"@refs/pr/1"); pinned != first || offline != first || down != first {
		t.Errorf("got %v, %v and %v, want %v", pinned, offline, down, first)
	}
}

func TestABranchMovesOnlyOnceItsFilesHaveCome(t *testing.T) {
	h, c := newHub(t)
	first := fetch(t, c, name)
	h.commit = secondCommit
	delete(h.files, "onnx/weights.bin")
	refused(t, c, name, "has no file onnx/weights.bin")
	if offline := fetch(t, &hub.Client{Cache: c.Cache, Offline: true}, name); offline != first {
		t.Errorf("offline, got %v", offline)
	}
	h.commit, h.files["onnx/weights.bin"] = strings.Repeat("c", 40), weights
	h.seen()
	if moved := fetch(t, c, name); moved.Name.Revision != h.commit || hasLinks(t) && slices.ContainsFunc(h.seen(), isStorage) {
		t.Errorf("got %v; the unchanged weights must not be fetched again", moved)
	}
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	h, c := newHub(t)
	c.Token = "hf_token"
	fetch(t, c, name)
	requests := h.seen()
	if !slices.ContainsFunc(requests, isStorage) {
		t.Fatal("nothing was redirected")
	}
	for _, r := range requests {
		if sent := r.Header.Get("Authorization") == "Bearer hf_token"; sent == isStorage(r) {
			t.Errorf("%s: token sent: %v", r.URL, sent)
		}
	}
}

func TestADownloadResumes(t *testing.T) {
	for cause, stop := range map[string]func(*http.Request){
		"broken": func(*http.Request) { panic(http.ErrAbortHandler) },
		"silent": func(r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(cause, func(t *testing.T) {
			h, c := newHub(t)
			c.Timeout = 2 * time.Second
			h.meddle = func(w http.ResponseWriter, r *http.Request) bool {
				if !isStorage(r) || r.Header.Get("Range") != "" {
					return false
				}
				_, _ = w.Write(weights[:1500])
				w.(http.Flusher).Flush()
				stop(r)
				return true
			}
			fetch(t, c, name)
			if !slices.ContainsFunc(h.seen(), func(r *http.Request) bool { return r.Header.Get("Range") == "bytes=1500-" }) {
				t.Error("the rest was not asked for")
			}
		})
	}
}

func TestAnEarlierPartIsContinuedOrReplaced(t *testing.T) {
	for kind, test := range map[string]struct {
		part     []byte
		noRanges bool
		want     []string
	}{
		"sound":            {part: weights[:999], want: []string{"bytes=999-"}},
		"whole":            {part: weights},
		"damaged":          {part: make([]byte, 999), want: []string{"bytes=999-", ""}},
		"too long":         {part: make([]byte, 5000), want: []string{""}},
		"ranges are unmet": {part: weights[:999], noRanges: true, want: []string{""}},
	} {
		t.Run(kind, func(t *testing.T) {
			h, c := newHub(t)
			write(t, weightsBlob(c)+".incomplete", test.part)
			var ranges []string
			h.meddle = func(_ http.ResponseWriter, r *http.Request) bool {
				if test.noRanges {
					r.Header.Del("Range")
				}
				if isStorage(r) {
					ranges = append(ranges, r.Header.Get("Range"))
				}
				return false
			}
			got, _ := os.ReadFile(filepath.Join(filepath.Dir(fetch(t, c, name).Path), "weights.bin"))
			if !bytes.Equal(got, weights) || !slices.Equal(ranges, test.want) {
				t.Errorf("asked for the ranges %q, want %q; stored %d bytes", ranges, test.want, len(got))
			}
		})
	}
}

func TestDamagedFilesAreDiscarded(t *testing.T) {
	for _, file := range []string{"onnx/weights.bin", "tokenizer.json"} {
		t.Run(file, func(t *testing.T) {
			h, c := newHub(t)
			h.meddle = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, file) {
					return false
				}
				_, _ = w.Write(make([]byte, len(h.files[file])))
				return true
			}
			refused(t, c, name, "checksum")
			h.meddle = nil
			fetch(t, c, name)
		})
	}
}

func TestCancellingKeepsThePart(t *testing.T) {
	h, c := newHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	h.meddle = func(w http.ResponseWriter, r *http.Request) bool {
		if isStorage(r) {
			_, _ = w.Write(weights[:8])
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
		return isStorage(r)
	}
	c.Progress = func(p hub.Progress) {
		if p.File == "onnx/weights.bin" {
			cancel()
		}
	}
	_, err := c.Model(ctx, name)
	if part, _ := os.ReadFile(weightsBlob(c) + ".incomplete"); !errors.Is(err, context.Canceled) || len(part) != 8 {
		t.Errorf("got %v and a part of %d bytes", err, len(part))
	}
}

func TestClientsShareOneDownload(t *testing.T) {
	h, c := newHub(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if _, err := c.Model(t.Context(), name); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if stored := slices.DeleteFunc(h.seen(), func(r *http.Request) bool { return !isStorage(r) }); len(stored) != 1 {
		t.Errorf("the weights were downloaded %d times", len(stored))
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	h, c := newHub(t)
	refused(t, c, "hf://owner/other", "check the name")
	refused(t, c, name+"@v9", "no such branch")
	refused(t, c, name+"/big.onnx", "has no file big.onnx")
	refused(t, c, name+"/docs", "has no ONNX file")
	h.files["onnx/escape.onnx"] = modelWith("../../../../outside")
	refused(t, c, name+"/onnx/escape.onnx", "outside the model's folder")
	delete(h.files, "onnx/model.onnx")
	refused(t, c, name, "onnx/model_int8.onnx")

	h.files["onnx/only.onnx"] = modelWith("weights.bin")
	h.storage.Close()
	refused(t, c, name+"/onnx/only.onnx", "cannot be reached")
	h.meddle = func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("X-Linked-Etag", `"../../outside"`)
		w.Header().Set("X-Linked-Size", "1")
		return r.Method == http.MethodHead
	}
	refused(t, c, name+"/onnx/only.onnx", "no size and checksum")
}

func TestOnlyLinksToBlobsMayLeaveAModelsFolder(t *testing.T) {
	if !hasLinks(t) {
		t.Skip("this system makes no links")
	}
	_, c := newHub(t)
	model := fetch(t, c, name).Path
	blob, outside := weightsBlob(c), t.TempDir()
	shared := filepath.Join("blobs", "ab", strings.Repeat("ab", 32))
	for target, opens := range map[string]bool{
		filepath.Join(c.Cache, shared):                                true,
		filepath.Join(outside, shared):                                false,
		filepath.Join(c.Cache, "token"):                               false,
		filepath.Join(c.Cache, "models--other--repo", "blobs", "abc"): false,
	} {
		write(t, target, weights)
		must(t, os.Remove(blob))
		must(t, os.Symlink(target, blob))
		if _, err := graph.Open(model); (err == nil) != opens {
			t.Errorf("a link to %s: %v", target, err)
		}
	}
	write(t, filepath.Join(outside, "model.onnx"), modelWith("weights.bin"))
	must(t, os.Symlink(filepath.Join(c.Cache, shared), filepath.Join(outside, "weights.bin")))
	if _, err := graph.Open(filepath.Join(outside, "model.onnx")); err == nil {
		t.Error("a model outside the cache followed a link into it")
	}
}

func TestFromEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "HF_") || strings.HasPrefix(key, "HUGGING") || key == "TRANSFORMERS_OFFLINE" {
			t.Setenv(key, "")
		}
	}
	home := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("USERPROFILE", home) // Windows' HOME
	write(t, filepath.Join(home, "hf", "token"), []byte("stored\n"))
	write(t, filepath.Join(home, "other"), []byte("other"))
	for _, step := range []struct{ key, value, cache, token string }{
		{"HOME", home, ".cache/huggingface/hub", ""},
		{"XDG_CACHE_HOME", "~/xdg", "xdg/huggingface/hub", ""},
		{"HF_HOME", "~/hf", "hf/hub", "stored"},
		{"HF_HUB_CACHE", filepath.Join(home, "models"), "models", "stored"},
		{"HF_TOKEN_PATH", "~/other", "models", "other"},
		{"HF_TOKEN", "given", "models", "given"},
		{"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", "models", ""},
		{"HF_HUB_OFFLINE", "TRUE", "models", ""},
	} {
		t.Setenv(step.key, step.value)
		c, err := hub.FromEnvironment()
		must(t, err)
		if c.Cache != filepath.Join(home, step.cache) || c.Token != step.token || c.Offline != (step.key == "HF_HUB_OFFLINE") {
			t.Errorf("with %s: got %+v", step.key, c)
		}
	}
}
