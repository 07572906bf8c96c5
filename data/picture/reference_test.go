package picture

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEachFormatShowsWhatPillowSees(t *testing.T) {
	for _, c := range []struct {
		file, like string
		meanError  float64
	}{
		{"photo.bmp", "photo.png", 0},
		{"lossless.webp", "photo.png", 0},
		{"sideways.webp", "photo.png", 0},
		{"sideways.tif", "photo.png", 0},
		{"lossy.webp", "lossy.png", 2}, // Pillow smooths the colours, which have half the resolution
		{"restart_rows.jpg", "plain.jpg", 0},
		{"restart_blocks.jpg", "plain.jpg", 0},
	} {
		t.Run(c.file, func(t *testing.T) {
			got, want, sum := pixels.NRGBA(must(Open("testdata/"+c.file))), pixels.NRGBA(must(Open("testdata/"+c.like))), 0.0
			if got.Rect != want.Rect || !Is(c.file) {
				t.Fatalf("the size is %v, want %v", got.Rect, want.Rect)
			}
			for i := range want.Pix {
				sum += math.Abs(float64(got.Pix[i]) - float64(want.Pix[i]))
			}
			if mean := sum / float64(len(want.Pix)*3/4); mean > c.meanError {
				t.Errorf("values differ from those of %s by %.2f on average", c.like, mean)
			}
		})
	}
}

func TestDamagedRestartsAreSurvived(t *testing.T) {
	whole := must(os.ReadFile("testdata/restart_blocks.jpg"))
	for at := 2; at < len(whole); at++ {
		file := slices.Clone(whole)
		file[at] ^= 1 << (at % 8)
		withoutRestarts(file)
		if _, err := Decode(bytes.NewReader(whole[:at])); err == nil {
			t.Errorf("the first %d of %d bytes pass for a picture", at, len(whole))
		}
	}
}

func TestPicturesArePreparedAsInPython(t *testing.T) {
	var cases map[string]struct {
		Config json.RawMessage
		Values []float32
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/prepared.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	task := data.Task{
		Kind: graph.TargetClasses, Inputs: []tensor.Spec{{Name: "x", DType: tensor.Float32, Shape: []int{-1, 3, -1, -1}}},
		Output: tensor.Spec{Name: "out", DType: tensor.Float32, Shape: []int{-1, 2}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			o := data.Options{ImageConfig: filepath.Join(t.TempDir(), "config.json"), Unlabelled: true}
			if err := os.WriteFile(o.ImageConfig, c.Config, 0o600); err != nil {
				t.Fatal(err)
			}
			set := must(data.Load(t.Context(), File("testdata/photo.png"), task, nil, o))
			defer set.Close()
			got, std, worst := must(set.Example(1))["x"].Float32s(), set.Schema().Image.Std, 0.0
			if len(got) != len(c.Values) {
				t.Fatalf("there are %d values, want %d", len(got), len(c.Values))
			}
			for i, want := range c.Values {
				worst = max(worst, math.Abs(float64(got[i]-want))*255*std[i*3/len(got)])
			}
			if t.Logf("the worst value is %.2f levels of 255 off", worst); worst > 1.1 {
				t.Error("that is more than rounding")
			}

			// The schema alone is enough later.
			schema := must(data.ParseSchema(set.Schema().String()))
			record := data.Record{"x": must(Open("testdata/photo.png"))}
			later := must(data.Load(t.Context(), data.Records([]data.Record{record}), task, schema, data.Options{Unlabelled: true}))
			defer later.Close()
			if !slices.Equal(must(later.Example(1))["x"].Float32s(), got) {
				t.Error("under the stored schema, a record's picture is prepared differently")
			}
		})
	}
}
