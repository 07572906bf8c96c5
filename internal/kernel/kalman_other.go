//go:build purego || !(amd64 || arm64)

package kernel

func descendAssembly(*Subweights, int, int, *Lanes)                       { panic(noAssembly) }
func measureAssembly(_, _ *float32, _ int, _ *[2][subweightWidth]float64) { panic(noAssembly) }
func kalmanAssembly(*Kalman, int, int, *Lanes)                            { panic(noAssembly) }
