// Package graph opens ONNX models, chooses their weights, and turns them into gradient graphs.
//
// Most programs only need [Open] and a [Loss], and leave the rest to package train. A [Model] never
// changes: [Model.WithHead], [Model.WithLoRA] and the other edits return a new one that shares its
// weights' memory, and [Model.Save] writes the user's own graph, with its opset, names and metadata.
//
// ONNX does not say which tensors are parameters. [Model.Weights] gives this package's verdict on
// each, with the reason, and [Model.Select] applies a user's names and globs.
//
// A model also says how it is to be fed and read: see [Model.Preprocessing], [Model.ScoredOutput] and
// [Model.Labels].
//
// [Compile] builds a [Program]: a graph whose inputs are a batch and the trained weights, and whose
// outputs are the loss and the gradients. It derives them by reverse-mode differentiation, or takes
// them from a graph that the framework exported ([Model.WithGradientGraph]). A gradient
// program may use operators that only ONNX Runtime has, and with [Request.CustomOps] those of package
// onnxrt. This package runs nothing itself, and needs no cgo: it learns shapes from a [Runtime].
//
// Errors that a caller can act on match [ErrInvalidModel] or [ErrInvalidInput], or are an
// [*UnsupportedError] that lists every node in the way.
package graph
