// Package onnxfile reads, checks and writes ONNX files without loss.
//
// A model that it returns holds all its data in memory, external data included, and is never
// changed afterwards: edits make a copy that shares whatever they leave alone.
package onnxfile

// Limits on a model. Each is checked before the memory that it guards is allocated.
const (
	// MaxFileBytes is the most that protobuf allows in one file.
	MaxFileBytes = 1<<31 - 1
	// MaxExternalBytes bounds the sum of a model's external data.
	MaxExternalBytes = 64 << 30
	// MaxTensorBytes bounds one tensor.
	MaxTensorBytes = 16 << 30
	// MaxRank bounds a tensor's dimensions.
	MaxRank = 32
	// MaxNodes bounds the nodes of all graphs, with local functions expanded.
	MaxNodes = 1_000_000
	// MaxNesting bounds how deep subgraphs, and calls of local functions, may nest.
	MaxNesting = 30

	// maxFields bounds the messages and strings in a file. Each costs far more in memory than on disk.
	maxFields = 20 * MaxNodes
	// maxMessageDepth allows a graph, a node and an attribute for each level, and a type at the bottom.
	maxMessageDepth = 3*MaxNesting + 10
)
