package checkpoint

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func packable() File {
	const size = 1 << 14
	random := rand.New(rand.NewPCG(1, 2))
	sum, first, second, times := make([]float32, size), make([]float32, size), make([]float32, size), make([]float64, size)
	for i := range size {
		first[i], second[i], times[i] = float32(random.NormFloat64()), float32(random.NormFloat64()/100), float64(i/100)
		sum[i] = first[i] + second[i]
	}
	copy(first, []float32{0, float32(math.Copysign(0, -1)), math.MaxFloat32, math.SmallestNonzeroFloat32})
	return File{Metadata: map[string]string{}, Tensors: map[string]*tensor.Tensor{
		"sum": tensor.Vector(sum...), "state/first": tensor.Vector(first...), "state/second": tensor.Vector(second...), "state/times": tensor.Vector(times...),
	}}
}

func packed(t *testing.T) File {
	file := packable()
	must(t, Pack(file, "state/", map[string][]string{"state/first": {"sum", "state/second"}}))
	return file
}

func roundTrip(t *testing.T, file File) (File, error) {
	var stored bytes.Buffer
	must(t, Encode(&stored, file))
	return Decode(&stored)
}

func TestPackingKeepsEveryBit(t *testing.T) {
	file, want := packed(t), packable()
	for name, most := range map[string]float64{"state/first": 0.05, "state/second": 0.9, "state/times": 0.05} {
		if share := float64(file.Tensors[packedPrefix+name].Len()) / float64(len(want.Tensors[name].Bytes())); share > most {
			t.Errorf("%s keeps %.2f of its size, want at most %v", name, share, most)
		}
	}
	got, err := roundTrip(t, file)
	must(t, err)
	same := func(a, b *tensor.Tensor) bool { return a.String() == b.String() && bytes.Equal(a.Bytes(), b.Bytes()) }
	if !maps.EqualFunc(got.Tensors, want.Tensors, same) || len(got.Metadata) > 0 {
		t.Errorf("read %v, want %v", got, want)
	}
	if Pack(packable(), "state/", map[string][]string{"state/first": {"state/second"}, "state/second": {"state/first"}}) == nil {
		t.Error("two vectors were packed as guesses of each other")
	}
}

func TestAWrongPackingIsDamage(t *testing.T) {
	const key = packedPrefix + "state/second"
	length := func(text string) func(File) {
		return func(f File) { f.Metadata[key] = strings.Replace(f.Metadata[key], "16384", text, 1) }
	}
	for name, spoil := range map[string]func(File){
		"shorter": length("5"), "huge": length("4000000000000"), "negative": length("-1"), "no JSON": length("x"),
		"no bytes":  func(f File) { delete(f.Tensors, key) },
		"cut short": func(f File) { f.Tensors[key] = tensor.Vector(f.Tensors[key].Bytes()[:100]...) },
		"no guess":  func(f File) { delete(f.Tensors, "sum") },
	} {
		file := packed(t)
		spoil(file)
		if _, err := roundTrip(t, file); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
