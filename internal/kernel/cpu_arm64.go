//go:build !purego

package kernel

// useAssembly is a variable so that tests can compare the assembly with its twin. Every arm64
// processor has NEON.
var useAssembly = true
