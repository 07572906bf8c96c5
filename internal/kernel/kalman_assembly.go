//go:build (amd64 || arm64) && !purego

package kernel

// Each of these covers a positive multiple of subweightWidth elements.

//go:noescape
func descendAssembly(s *Subweights, start, end int, slopes *Lanes)

//go:noescape
func measureAssembly(gradient, variance *float32, n int, lanes *[2][subweightWidth]float64)

//go:noescape
func kalmanAssembly(k *Kalman, start, end int, slopes *Lanes)

var kalmanLimits = [3]float32{tinyState, tinyGradient, 1} //nolint:unused // the assembly reads it
