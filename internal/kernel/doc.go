// Package kernel holds the loops that touch every weight: the optimizers' fused updates and a few
// vector operations.
//
// Each loop has a pure-Go twin, and assembly for amd64 (AVX2 with FMA, chosen at run time) and
// arm64 (NEON). The purego build tag switches the assembly off. Assembly handles whole vectors and
// leaves the tail to the twin.
//
// Results depend neither on the processor nor on the number of goroutines. To that end a float32
// product is rounded before it is added, which the twins force with an explicit conversion, and a
// sum is kept in a fixed number of lanes that are added in a fixed order.
package kernel
