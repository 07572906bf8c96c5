//go:build purego || !(amd64 || arm64)

package kernel

// noAssembly is never reached: without assembly, assemblyPart returns 0.
const noAssembly = "kernel: this build has no assembly"

func sumSquaresAssembly(*float32, int, *[vectorWidth]float64) { panic(noAssembly) }
func dotAssembly(_, _ *float32, _ int, _ *Lanes)              { panic(noAssembly) }
func scaleAssembly(*float32, int, float32)                    { panic(noAssembly) }
func addScaledAssembly(_, _ *float32, _ int, _ float32)       { panic(noAssembly) }

func sgdAssembly(_, _, _ *float32, _ int, _ *SGDStep)       { panic(noAssembly) }
func adamWAssembly(_, _, _, _ *float32, _ int, _ *AdamStep) { panic(noAssembly) }

func aliseAssembly(_, _, _, _, _, _, _ *float32, _ int, _ *AdamStep, _ *aliseSums) {
	panic(noAssembly)
}
