//go:build cgo

package onnxrt_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// needing copies the real library, so that it imports another one in place of MSVCP140.dll.
func needing(t *testing.T, name string) string {
	content, err := os.ReadFile(realLibrary)
	must(t, err)
	path := filepath.Join(folderForLibraries(t), "onnxruntime.dll")
	must(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte("MSVCP140.dll"), []byte(name)), 0o666))
	return path
}

func TestAMissingVisualCppRuntimeIsNamed(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	wantUnavailable(t, onnxrt.Config{Library: needing(t, "UNHEARD1.dll")}, "it needs unheard1.dll")
	library := needing(t, "MSVCP999.dll")
	wantUnavailable(t, onnxrt.Config{Library: library}, "Visual C++ runtime", "lacks msvcp999.dll. ", "vc_redist")

	t.Setenv("ONNXRUNTIME_LIB", "")
	t.Setenv("LocalAppData", folderForLibraries(t))
	_, err := onnxrt.Install(t.Context(), onnxrt.InstallConfig{From: library})
	must(t, err)
	wantUnavailable(t, onnxrt.Config{}, "Visual C++ runtime")
	if _, err := onnxrt.Open(onnxrt.Config{}); errors.Is(err, onnxrt.ErrNotInstalled) {
		t.Errorf("installing it again would not help: %v", err)
	}
}
