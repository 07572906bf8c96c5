//go:build (amd64 || arm64) && !purego

package kernel

// Every n is a positive multiple of the loop's width.

//go:noescape
func sumSquaresAssembly(x *float32, n int, lanes *[vectorWidth]float64)

//go:noescape
func dotAssembly(x, y *float32, n int, lanes *Lanes)

//go:noescape
func scaleAssembly(x *float32, n int, a float32)

//go:noescape
func addScaledAssembly(dst, x *float32, n int, a float32)

//go:noescape
func sgdAssembly(w, grad, velocity *float32, n int, s *SGDStep)

//go:noescape
func adamWAssembly(w, grad, m, v *float32, n int, s *AdamStep)

//go:noescape
func aliseAssembly(w, grad, m, v, psi, trace, target *float32, n int, s *AdamStep, lanes *aliseSums)
