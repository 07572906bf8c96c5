package kernel

// assemblyPart returns how many of n elements go to assembly that takes width of them at a time.
// The width is a power of two.
func assemblyPart(n, width int) int {
	if !useAssembly {
		return 0
	}
	return n &^ (width - 1)
}
