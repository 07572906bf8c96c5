//go:build !linux

package kernel

// UseHugePages does nothing on this system.
func UseHugePages[T float32 | float64](...[]T) {}
