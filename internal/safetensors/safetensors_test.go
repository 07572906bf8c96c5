package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// sample has the content of testdata/pytorch.safetensors, which safetensors.torch.save_file wrote.
func sample(t testing.TB) File {
	t.Helper()
	file := File{
		Tensors: map[string]*tensor.Tensor{
			"scalar": tensor.Scalar(2.5),
			"empty":  tensor.MustNew([]float32{}, 0, 3),
			"größe":  tensor.Vector(true, false, true),
		},
		Metadata: map[string]string{"format": "pt"},
	}
	for dtype, name := range dtypeNames {
		if dtype == tensor.Bool {
			continue
		}
		var err error
		if file.Tensors[name], err = tensor.MustNew([]int64{1, 2, 3, 4, 5, 6}, 3, 2).Convert(dtype); err != nil {
			t.Fatal(err)
		}
	}
	return file
}

func equal(a, b File) bool {
	return maps.Equal(a.Metadata, b.Metadata) && maps.EqualFunc(a.Tensors, b.Tensors, func(x, y *tensor.Tensor) bool {
		return x.String() == y.String() && bytes.Equal(x.Bytes(), y.Bytes())
	})
}

func encode(t testing.TB, file File) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, file); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func withHeader(header string, dataBytes int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, dataBytes))
}

func TestReadsWhatPythonWrote(t *testing.T) {
	got, err := Read("testdata/pytorch.safetensors")
	if err != nil || !equal(got, sample(t)) {
		t.Fatalf("got %v, %v", got, err)
	}
}

// Python's safetensors reads testdata/ours.safetensors as the sample.
func TestWritesWhatPythonReads(t *testing.T) {
	want, err := os.ReadFile("testdata/ours.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	if got := encode(t, sample(t)); !bytes.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	data := encode(t, sample(t))
	for size := range data {
		if _, err := Parse(data[:size]); !errors.Is(err, ErrInvalid) {
			t.Fatalf("%d of %d bytes: %v", size, len(data), err)
		}
	}
}

func entryText(name, dtype, shape, offsets string) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":%s}`, name, dtype, shape, offsets)
}

func invalidFiles() map[string][]byte {
	one := func(dtype, shape, offsets string, dataBytes int) []byte {
		return withHeader("{"+entryText("x", dtype, shape, offsets)+"}", dataBytes)
	}
	x := entryText("x", "F32", "[1]", "[0,4]")
	badBool := one("BOOL", "[1]", "[0,1]", 1)
	badBool[len(badBool)-1] = 2
	return map[string][]byte{
		"zip archive":            []byte("PK\x03\x04 and so on"),
		"Git LFS":                []byte("version 1 of a pointer"),
		"in another format":      []byte("name,label\n1,2\n"),
		"not JSON":               withHeader("{}x", 0),
		"not a JSON object":      withHeader("[]", 0),
		"map of strings":         withHeader(`{"__metadata__":{"a":1}}`, 0),
		`"x" twice`:              withHeader("{"+x+","+x+"}", 4),
		"the one before ends":    withHeader("{"+x+","+entryText("y", "F32", "[1]", "[0,4]")+"}", 4),
		"starts at byte 4":       one("F32", "[1]", "[4,8]", 8),
		"follow the last":        one("F32", "[1]", "[0,4]", 5),
		`"F8_E4M3"`:              one("F8_E4M3", "[1]", "[0,1]", 1),
		"takes 8 bytes":          one("F32", "[2]", "[0,4]", 4),
		"negative":               one("F32", "[-1,-1]", "[0,4]", 4),
		"larger than the limit":  one("F32", "[0,2000000000,2000000000]", "[0,0]", 0),
		"4 of 2000000000 bytes":  one("U8", "[2000000000]", "[0,2000000000]", 4),
		"two data_offsets":       one("F32", "null", "[0,4]", 4),
		"33 dimensions":          one("U8", "["+strings.Repeat("1,", MaxRank)+"1]", "[0,1]", 1),
		"neither 0 nor 1":        badBool,
		"its header is not JSON": withHeader("{\"\xff\":1}", 0),
	}
}

func TestInvalidFilesNameTheirFault(t *testing.T) {
	for want, data := range invalidFiles() {
		if _, err := Parse(data); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestLimits(t *testing.T) {
	var header strings.Builder
	for i := range MaxTensors + 1 {
		header.WriteString("," + entryText(fmt.Sprint(i), "U8", "[0]", "[0,0]"))
	}
	if _, err := Parse(withHeader("{"+header.String()[1:]+"}", 0)); err == nil || !strings.Contains(err.Error(), "limit of 100000 tensors") {
		t.Errorf("too many tensors: %v", err)
	}
	// Only the length is there to read, so the refusal comes before the header is.
	length := binary.LittleEndian.AppendUint64(nil, MaxHeaderBytes+1)
	if _, err := NewReader(bytes.NewReader(length), 1<<40); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("a long header: %v", err)
	}
}

func TestWriteRefusesWhatWouldNotReadBack(t *testing.T) {
	one := tensor.Scalar[float32](1)
	for name, file := range map[string]File{
		"nil tensor":      {Tensors: map[string]*tensor.Tensor{"x": nil}},
		"reserved name":   {Tensors: map[string]*tensor.Tensor{metadataKey: one}},
		"binary name":     {Tensors: map[string]*tensor.Tensor{"\xff": one}},
		"binary metadata": {Metadata: map[string]string{"x": "\xff"}},
		"huge metadata":   {Metadata: map[string]string{"x": strings.Repeat("x", MaxHeaderBytes)}},
	} {
		var out bytes.Buffer
		if err := Write(&out, file); err == nil || out.Len() > 0 {
			t.Errorf("%s: wrote %d bytes, error %v", name, out.Len(), err)
		}
	}
}

func TestReadRows(t *testing.T) {
	r, err := Open("testdata/pytorch.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if got := r.Specs()[0].String(); got != `"BF16" bfloat16[3 2]` {
		t.Errorf("the first spec is %s", got)
	}
	rows := make([]int32, 4)
	dst := tensor.Vector(rows...).Bytes()
	if err := r.ReadRows("I32", 1, dst); err != nil || !slices.Equal(rows, []int32{3, 4, 5, 6}) {
		t.Errorf("got %v, %v", rows, err)
	}
	for name, err := range map[string]error{
		"past the end": r.ReadRows("I32", 2, dst),
		"negative":     r.ReadRows("I32", -1, dst),
		"half a row":   r.ReadRows("I32", 0, dst[:4]),
		"scalar":       r.ReadRows("scalar", 0, dst[:8]),
		"empty":        r.ReadRows("empty", 0, dst[:12]),
		"unknown":      r.ReadRows("other", 0, dst),
	} {
		if err == nil || !strings.Contains(err.Error(), "pytorch.safetensors") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestReadNamesThePath(t *testing.T) {
	dir := t.TempDir()
	if _, err := Read(filepath.Join(dir, "absent")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	if _, err := Read(dir); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), dir) {
		t.Errorf("a folder: %v", err)
	}
}

// FuzzParse demands that whatever is accepted fits in the input, and survives being written again.
func FuzzParse(f *testing.F) {
	f.Add(encode(f, sample(f)))
	for _, data := range invalidFiles() {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatalf("the error is not ErrInvalid: %v", err)
			}
			return
		}
		size := 0
		for _, value := range file.Tensors {
			size += len(value.Bytes())
		}
		again, err := Parse(encode(t, file))
		if size > len(data) || err != nil || !equal(file, again) {
			t.Fatalf("%v became %v, %v", file, again, err)
		}
	})
}
