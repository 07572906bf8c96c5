// Package ir is the form in which ONNX graphs are rewritten.
//
// A [Value] points to the [Node] that produces it, and a node points to its inputs. There is no
// list of nodes: a [Graph] is whatever its outputs reach. So expressions are built without a
// builder, in any order, and what is never used costs nothing:
//
//	dx := dy.Mul(y).Mul(ir.Float(1).Sub(y))
//	p := ir.Op("Softmax", x).With("axis", -1)
//
// Nodes are written in the form of [WorkingOpset]. The package infers no shapes: a new value has
// none until a probe reports it.
package ir
