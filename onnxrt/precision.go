package onnxrt

// Precision is the type in which large matrix products take their factors. Their sums and results,
// the weights and everything else are float32 either way.
type Precision string

const (
	// Float32 is the default.
	Float32 Precision = "float32"
	// BFloat16 rounds the factors to 8 significant bits. It needs the CPU provider, and a processor
	// that gains by it. Elsewhere the runtime keeps to Float32, as [Runtime.Precision] then says.
	BFloat16 Precision = "bfloat16"
)

// Precision returns the precision in effect.
func (r *Runtime) Precision() Precision {
	if r.options.BFloat16 {
		return BFloat16
	}
	return Float32
}
