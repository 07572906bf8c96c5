package main

import (
	"encoding/json"
	"errors"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

// A quick run states only the claims that it is large enough to show, so all of them must hold.
func TestQuickRuns(t *testing.T) {
	for _, name := range experimentNames() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			if err := run(t.Context(), []string{name, "--quick", "--out", out}, io.Discard, io.Discard); err != nil {
				t.Fatal(err)
			}
			checkClaims(t, filepath.Join(out, name+".json"))
			checkPicture(t, filepath.Join(out, name+".png"))
		})
	}
}

func checkClaims(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var record struct{ Claims []lab.Claim }
	if err := json.Unmarshal(data, &record); err != nil {
		t.Fatal(err)
	}
	if len(record.Claims) == 0 {
		t.Error("the run makes no claim")
	}
	for _, claim := range record.Claims {
		if !claim.Holds {
			t.Errorf("does not hold: %s", claim.Text)
		}
	}
}

func checkPicture(t *testing.T, path string) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := png.Decode(file); err != nil {
		t.Error(err)
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"":                   "name one of",
		"reddi tracking":     "name one of",
		"redi":               `"redi"`,
		"reddi --fast":       "-fast",
		"reddi --data x.csv": "takes no --data",
	} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if !errors.Is(err, lab.ErrBadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want bad input that mentions %s", args, err, want)
		}
	}
}
