package hub_test

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

const name = "hf://owner/tiny"

var (
	firstCommit  = strings.Repeat("a", 40)
	secondCommit = strings.Repeat("b", 40)
	weights      = bytes.Repeat([]byte{0, 0, 128, 63}, 1000)
)

// modelWith returns a model that adds 1000 weights to its input, and keeps them at location.
func modelWith(location string) []byte {
	vector := func(name string) []*onnxpb.ValueInfoProto {
		shape := &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: 1000}}}}
		kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(1)), Shape: shape}}
		return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: kind}}}
	}
	data, err := proto.Marshal(&onnxpb.ModelProto{
		IrVersion:   new(int64(8)),
		OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}},
		Graph: &onnxpb.GraphProto{
			Input: vector("x"), Output: vector("y"),
			Node: []*onnxpb.NodeProto{{OpType: new("Add"), Input: []string{"x", "w"}, Output: []string{"y"}}},
			Initializer: []*onnxpb.TensorProto{{
				Name: new("w"), DataType: new(int32(1)), Dims: []int64{1000}, DataLocation: onnxpb.TensorProto_EXTERNAL.Enum(),
				ExternalData: []*onnxpb.StringStringEntryProto{{Key: new("location"), Value: &location}},
			}},
		},
	})
	if err != nil {
		panic(err)
	}
	return data
}

// fakeHub serves one repository as the real hub does: small files itself, and weights by a redirect to storage.
type fakeHub struct {
	site, storage *httptest.Server

	mu       sync.Mutex
	commit   string
	files    map[string][]byte
	requests []*http.Request
	// meddle may answer a request in the hub's place.
	meddle func(w http.ResponseWriter, r *http.Request) bool
}

func newHub(t *testing.T) (*fakeHub, *hub.Client) {
	t.Parallel()
	h := &fakeHub{commit: firstCommit, files: map[string][]byte{
		"onnx/model.onnx":       modelWith("weights.bin"),
		"onnx/weights.bin":      weights,
		"onnx/model_int8.onnx":  []byte("unwanted"),
		"tokenizer.json":        []byte(`{"model": {}}`),
		"tokenizer_config.json": []byte(`{}`),
	}}
	h.site, h.storage = httptest.NewServer(h), httptest.NewServer(h)
	t.Cleanup(h.site.Close)
	t.Cleanup(h.storage.Close)
	return h, &hub.Client{Cache: t.TempDir(), Endpoint: h.site.URL}
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.requests = append(h.requests, r)
	h.mu.Unlock()
	if h.meddle != nil && h.meddle(w, r) {
		return
	}
	if revision, ok := strings.CutPrefix(r.URL.Path, "/api/models/owner/tiny/revision/"); ok {
		h.list(w, revision)
		return
	}
	file, stored := strings.CutPrefix(r.URL.Path, "/storage/")
	file = strings.TrimPrefix(file, "/owner/tiny/resolve/"+h.commit+"/")
	content, ok := h.files[file]
	switch {
	case !ok:
		http.NotFound(w, r)
	case path.Ext(file) == ".bin" && !stored:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, h.storage.URL+"/storage/"+file+"?signature=secret", http.StatusFound)
	default:
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, file, time.Time{}, bytes.NewReader(content))
	}
}

func (h *fakeHub) list(w http.ResponseWriter, revision string) {
	if revision != "main" && revision != "refs/pr/1" && revision != h.commit {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	var siblings []map[string]string
	for file := range h.files {
		siblings = append(siblings, map[string]string{"rfilename": file})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": h.commit, "siblings": siblings})
}

// seen returns the requests since its last call.
func (h *fakeHub) seen() []*http.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

func isStorage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/storage/") }
