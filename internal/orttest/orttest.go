// Package orttest gives tests a real ONNX Runtime, and the optional files that others made.
package orttest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/onnxrt"
)

var shared = sync.OnceValues(func() (*onnxrt.Runtime, error) {
	// Test processes run side by side, and their graphs are too small to gain from threads.
	config := onnxrt.Config{Threads: 1}
	rt, err := onnxrt.Open(config)
	if !errors.Is(err, onnxrt.ErrNotInstalled) {
		return rt, err
	}
	if _, err := onnxrt.Install(context.Background(), onnxrt.InstallConfig{Log: os.Stderr}); err != nil {
		return nil, err
	}
	return onnxrt.Open(config)
})

// Runtime returns the process's shared runtime, which has one thread and must not be closed. It
// installs ONNX Runtime if need be, and fails the test if it cannot.
func Runtime(t testing.TB) *onnxrt.Runtime {
	t.Helper()
	rt, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	return rt
}

// ThirdParty returns a path under the folder that ONNXTRAIN_THIRD_PARTY names. Without that
// variable it skips the test, because those files are not ours to distribute. In CI it fails instead.
func ThirdParty(t testing.TB, elem ...string) string {
	t.Helper()
	root := os.Getenv("ONNXTRAIN_THIRD_PARTY")
	if root == "" && os.Getenv("CI") != "" {
		t.Fatal("CI must run this test: set ONNXTRAIN_THIRD_PARTY to a folder of third-party models and data")
	} else if root == "" {
		t.Skip("set ONNXTRAIN_THIRD_PARTY to a folder of third-party models and data to run this test")
	}
	return filepath.Join(append([]string{root}, elem...)...)
}
