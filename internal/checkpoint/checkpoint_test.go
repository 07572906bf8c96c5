package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const fixture = "testdata/version1.ckpt"

// stateAt is the content of a test's checkpoint. The fixture holds step 7.
func stateAt(step int64) File {
	return File{
		Tensors:  map[string]*tensor.Tensor{"w": tensor.MustNew([]float32{0.5, float32(step)}, 1, 2), "step": tensor.Scalar(step)},
		Metadata: map[string]string{"note": fmt.Sprint("step ", step)},
	}
}

func holdsStep(file File, step int64) bool {
	want := stateAt(step)
	return maps.Equal(file.Metadata, want.Metadata) && maps.EqualFunc(file.Tensors, want.Tensors, func(a, b *tensor.Tensor) bool {
		return a.String() == b.String() && bytes.Equal(a.Bytes(), b.Bytes())
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readBytes(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func withVersion(data []byte, version string) []byte {
	return bytes.Replace(data, []byte(versionKey+`":"1"`), []byte(versionKey+`":"`+version+`"`), 1)
}

func TestVersion1IsReadAndWrittenUnchanged(t *testing.T) {
	file, err := Read(fixture)
	if err != nil || !holdsStep(file, 7) {
		t.Fatalf("got %v, %v", file, err)
	}
	path := filepath.Join(t.TempDir(), "state.ckpt")
	must(t, Write(path, file))
	if !bytes.Equal(readBytes(t, path), readBytes(t, fixture)) || !holdsStep(file, 7) {
		t.Error("Write changed the format, or its argument")
	}
}

func TestEveryTruncationAndFlippedBitIsDamage(t *testing.T) {
	good := readBytes(t, fixture)
	path := filepath.Join(t.TempDir(), "state.ckpt")
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	check := func(what string, data []byte) {
		_, err := file.WriteAt(data, 0)
		must(t, errors.Join(err, file.Truncate(int64(len(data)))))
		if _, err := Read(path); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), path) {
			t.Fatalf("%s: %v", what, err)
		}
	}
	for i := range good {
		check(fmt.Sprint("cut at ", i), good[:i])
		for bit := range 8 {
			data := bytes.Clone(good)
			data[i] ^= 1 << bit
			check(fmt.Sprintf("bit %d of byte %d", bit, i), data)
		}
	}
	check("zeroed", make([]byte, len(good)))
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.ckpt")
	// Version 3 is one bit away from ours, but a real one would not carry our checksum.
	later := stateAt(7)
	later.Metadata[versionKey] = "3"
	later.Metadata[checksumKey] = checksum(later)
	var version3 bytes.Buffer
	must(t, safetensors.Write(&version3, later))
	for version, data := range map[string][]byte{"2": withVersion(readBytes(t, fixture), "2"), "3": version3.Bytes()} {
		must(t, os.WriteFile(path, data, 0o666))
		if _, err := Read(path); !errors.Is(err, ErrTooNew) || !strings.Contains(err.Error(), "version "+version) {
			t.Errorf("version %s: %v", version, err)
		}
	}
}

func TestOtherFilesAreNotCheckpoints(t *testing.T) {
	if _, err := Read("../safetensors/testdata/pytorch.safetensors"); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "no format version") {
		t.Errorf("plain weights: %v", err)
	}
	if _, err := Read("absent.ckpt"); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) {
		t.Errorf("a missing file: %v", err)
	}
}

// FuzzRead demands that no change to a checkpoint is read as other content.
func FuzzRead(f *testing.F) {
	f.Add(readBytes(f, fixture))
	f.Add(withVersion(readBytes(f, fixture), "2"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := safetensors.Parse(data)
		if err != nil {
			return
		}
		err = unseal(file, "fuzzed")
		if err == nil && !holdsStep(file, 7) || err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrTooNew) {
			t.Fatalf("got %v, %v", file, err)
		}
	})
}
