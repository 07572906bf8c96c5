// Package tensor is the dense array that carries data into and out of a model.
//
// A [Tensor] is a shape, an element type and row-major memory. It does no arithmetic. [New] and
// [Data] share memory with the caller's slice, so a service can refill one buffer for every batch.
// A tensor's shape and type never change, and always agree with the length of its memory.
package tensor
