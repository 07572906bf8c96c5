package onnxfile

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// In the Hugging Face cache, each file of a snapshot is a link to a blob. The blob is in its
// repository's folder, or in a store that the repositories share.
var (
	snapshotFile = regexp.MustCompile(`^(.*)/(models--[^/]+)/snapshots/[0-9a-f]{40}/`)
	ownBlob      = regexp.MustCompile(`^(.*)/(models--[^/]+)/blobs/[\w-]+$`)
	sharedBlob   = regexp.MustCompile(`^(.*)/blobs/[0-9a-f]{2}/[0-9a-f]{64}$`)
)

// cachedBlob returns the blob that holds the external data of a model in that cache. It reports false
// for a model that lies elsewhere, and for a link that ends anywhere but at a blob of the same cache.
func cachedBlob(dir, location string) (string, bool) {
	snapshot := snapshotFile.FindStringSubmatch(realPath(dir) + "/")
	if snapshot == nil {
		return "", false
	}
	blob := realPath(filepath.Join(dir, location))
	own, shared := ownBlob.FindStringSubmatch(blob), sharedBlob.FindStringSubmatch(blob)
	return blob, own != nil && slices.Equal(own[1:], snapshot[1:]) || shared != nil && shared[1] == snapshot[1]
}

// realPath is absolute, has no links and uses slashes. It is empty if there is no such file.
func realPath(name string) string {
	name, err := filepath.Abs(name)
	if err == nil {
		name, err = filepath.EvalSymlinks(name)
	}
	if err != nil {
		return ""
	}
	return filepath.ToSlash(name)
}

// ExternalFiles lists the files that hold a model's external data, relative to its folder.
func ExternalFiles(name string) ([]string, error) {
	data, err := readFile(os.Open(name))
	if err != nil {
		return nil, err
	}
	model, err := decode(data)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, t := range Tensors(model) {
		if t.GetDataLocation() == onnxpb.TensorProto_EXTERNAL {
			location, _, err := locate(t)
			if err != nil {
				return nil, err
			}
			files = append(files, location)
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}
