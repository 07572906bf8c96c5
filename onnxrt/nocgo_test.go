//go:build !cgo

package onnxrt

import (
	"errors"
	"strings"
	"testing"
)

func TestOpenSaysThatCgoIsMissing(t *testing.T) {
	_, err := Open(Config{})
	if !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
		t.Errorf("got %v", err)
	}
}
