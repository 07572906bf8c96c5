package main

import (
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/onnxrt"
)

func TestARunSaysWhenItKeepsToFloat32(t *testing.T) {
	p := classifier(t).start("train run.epochs=1 runtime.precision=bfloat16").ends(0)
	rt, err := onnxrt.Open(onnxrt.Config{Precision: onnxrt.BFloat16})
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close()
	if said := strings.Contains(p.stderr.String(), "stay float32"); said != (rt.Precision() == onnxrt.Float32) {
		t.Errorf("the precision is %s, and the run said %q", rt.Precision(), &p.stderr)
	}
}
