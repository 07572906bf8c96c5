// Package customops adds the operators of the domain "onnxtrain" to a stock ONNX Runtime. They do in
// one pass over memory what takes standard operators many, and run on the session's own threads.
//
// host.c speaks to the runtime. Each family of operators is a header, written against vector.h,
// and compiled once for each of avx2.c, avx512.c and neon.c. operators.h lists them.
//
// No result depends on the number of threads: sums are cut by the tensors' sizes alone.
package customops
