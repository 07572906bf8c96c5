package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestHeldOutPassagesComeFromOtherDocuments(t *testing.T) {
	corpus := fstest.MapFS{}
	for i := 1; i <= 4; i++ {
		sentence := "\t" + strings.Repeat(fmt.Sprintf("1/%d/cd ", i), minWords-1) + "\n\n"
		corpus[fmt.Sprintf("brown/ca%02d", i)] = &fstest.MapFile{Data: []byte(sentence + "./.\n" + sentence)}
	}
	training, heldOut, err := readGenre(corpus, "a", 3)
	want := []example{{strings.Repeat("1/4 ", minWords-1) + ".", 3}}
	if err != nil || len(training) != 3 || !slices.Equal(heldOut, want) {
		t.Errorf("got %v and %v, %v", training, heldOut, err)
	}
}

func TestDownloadKeepsOnlyAFileWithTheRightChecksum(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "weights") }))
	defer hub.Close()
	t.Setenv("HF_ENDPOINT", hub.URL)
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
	for range 2 {
		if _, err := download(t.Context(), hubFile{"model.onnx", "00"}); err == nil || !strings.Contains(err.Error(), "SHA-256") {
			t.Fatalf("with a wrong checksum: %v", err)
		}
	}
	path, err := download(t.Context(), hubFile{"model.onnx", fmt.Sprintf("%x", sha256.Sum256([]byte("weights")))})
	if content, _ := os.ReadFile(path); err != nil || string(content) != "weights" {
		t.Errorf("got %q, %v", content, err)
	}
}
