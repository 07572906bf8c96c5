//go:build !windows

package onnxrt

// explainDependencies has nothing to add, as these systems' loaders name what they miss.
func explainDependencies(_ string, failure error) error { return failure }
