package lfr

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

const twoRows = `30, A, 1, B, 9, C, D, E, F, Male, 0, 0, 40, G, <=50K
50, ?, 2, B, 9, C, D, E, F, Female, 0, 0, 40, H, >50K.

`

func readText(t *testing.T, text string) (people, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "adult.data"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return readAdult(dir)
}

func TestReadAdult(t *testing.T) {
	p, err := readText(t, twoRows)
	if err != nil {
		t.Fatal(err)
	}
	want := []float32{-0.70710677, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0.70710677, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 1}
	if !slices.Equal(p.features, want) || !slices.Equal(p.labels, []float32{0, 1}) || !slices.Equal(p.groups, []float32{0, 1}) {
		t.Errorf("read %+v", p)
	}
}

func TestReadAdultRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "both sexes",
		"a,b\n":                                  "wrong number of fields",
		strings.Replace(twoRows, "30", "age", 1): `row 1 has "age"`,
		strings.Replace(twoRows, "Female", "", 1): "row 2 has sex",
	} {
		if _, err := readText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}

func TestReadsTheRealAdult(t *testing.T) {
	p, err := readAdult(orttest.ThirdParty(t, "data", "adult-train.csv"))
	if err != nil || len(p.labels) != 32561 || p.width != 102 {
		t.Errorf("read %d rows of %d features (%v), want 32561 of 102", len(p.labels), p.width, err)
	}
}
