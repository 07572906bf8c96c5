// Package onnxrt finds, installs and loads ONNX Runtime, and runs graphs on Go memory.
//
// [Open] looks for the library and never downloads it; [Install] fetches Microsoft's build into
// the user's cache folder. A program that trains a model hands the [Runtime] to package train and
// needs nothing else from here.
//
// To run a graph yourself, [Runtime.Load] it. [Session.Run] is the simple way. In a loop,
// [Session.Bind] pins your tensors once, and each [Binding.Run] then reads and writes them in
// place, with no copy and no allocation.
//
// On x86-64, sessions on the CPU also get the custom operators that training uses for its heaviest
// layers. The build tag purego leaves them out.
//
// A process holds one copy of the library, however many Runtimes it opens, and never unloads it.
// If the program has already initialised github.com/yalue/onnxruntime_go, Open shares that
// environment, which must then outlive the Runtime.
//
// Running graphs needs cgo. Without it this package still builds, and Open says what is missing.
package onnxrt
