//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// useAssembly is a variable so that tests can compare the assembly with its twin.
var useAssembly = cpu.X86.HasAVX2 && cpu.X86.HasFMA
