package ortcheckpoint

import (
	"io/fs"
	"slices"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// sample has the trained weight "w" inline, and the frozen "f" at offset 4 of the external file.
func sample() []byte {
	b := flatbuffers.NewBuilder(0)
	list := func(name string, data []byte, offset int64) flatbuffers.UOffsetT {
		nameAt, dataAt := b.CreateString(name), b.CreateByteVector(data)
		b.StartVector(8, 1, 8)
		b.PrependInt64(2)
		dims := b.EndVector(1)
		b.StartObject(7)
		b.PrependUOffsetTSlot(0, nameAt, 0)
		b.PrependUOffsetTSlot(2, dims, 0)
		b.PrependInt32Slot(3, int32(tensor.Float32), 0)
		b.PrependUOffsetTSlot(4, dataAt, 0)
		b.PrependInt64Slot(6, offset, -1)
		return b.CreateVectorOfTables([]flatbuffers.UOffsetT{b.EndObject()})
	}
	trained, frozen := list("w", tensor.Vector[float32](1, 2).Bytes(), -1), list("f", nil, 4)
	b.StartObject(4)
	b.PrependUOffsetTSlot(0, trained, 0)
	b.PrependUOffsetTSlot(1, frozen, 0)
	module := b.EndObject()
	b.StartObject(4)
	b.PrependInt32Slot(0, newestVersion, 0)
	b.PrependUOffsetTSlot(1, module, 0)
	b.FinishWithFileIdentifier(b.EndObject(), []byte("ODTC"))
	return b.FinishedBytes()
}

func externalFile() ([]byte, error) { return tensor.Vector[float32](0, 3, 4).Bytes(), nil }

func TestParse(t *testing.T) {
	got, err := Parse(sample(), externalFile)
	if err != nil || !slices.Equal(got.Trainable, []string{"w"}) ||
		!slices.Equal(got.Weights["w"].Float32s(), []float32{1, 2}) || !slices.Equal(got.Weights["f"].Float32s(), []float32{3, 4}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Parse(sample(), func() ([]byte, error) { return nil, fs.ErrNotExist }); err == nil {
		t.Error("a missing external file was accepted")
	}
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	data := sample()
	if _, err := Parse(data[:len(data)/2], externalFile); err == nil {
		t.Error("half a file was accepted")
	}
	for bit := range 8 * len(data) {
		damaged := slices.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		if got, err := Parse(damaged, externalFile); err == nil && len(got.Weights) > 2 {
			t.Errorf("flipping bit %d gave %v", bit, got)
		}
	}
}
