//go:build cgo

package native

import (
	"errors"
	"fmt"
	"strconv"

	ort "github.com/yalue/onnxruntime_go"
)

// carelessFusions also accept nodes that only resemble their pattern, and then compute something
// else. These gain little. The graphs that this project writes are guarded against the others.
const carelessFusions = "LayerNormFusion;LayerNormFusionL1;LayerNormFusionL2;SimplifiedLayerNormFusion;" +
	"DivMulFusion;GatherToSliceFusion"

// CheckOptions reports whether the execution provider starts with these options.
func (*Library) CheckOptions(o Options) error {
	options, err := o.build()
	if err != nil {
		return err
	}
	return options.Destroy()
}

func (o Options) build() (*ort.SessionOptions, error) {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		options.SetIntraOpNumThreads(o.Threads),
		options.SetInterOpNumThreads(1),
		options.SetCpuMemArena(!o.Once),
		// The memory pattern reserves a second copy of the activations and gains no time.
		options.SetMemPattern(false),
		// Threads that spin after a run take the cores from the optimizer's goroutines.
		options.AddSessionConfigEntry("session.intra_op.allow_spinning", "0"),
		options.AddSessionConfigEntry("optimization.disable_specified_optimizers", carelessFusions),
		// Failures come back as errors, so they need not be printed as well.
		options.SetLogSeverityLevel(ort.LoggingLevelFatal),
		o.appendProvider(options),
	)
	// session.set_denormal_as_zero must stay off: it changes Go's arithmetic on the calling thread.
	if err == nil && o.AsIs {
		err = options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll)
	}
	if err == nil && o.Unplanned {
		// Only the parallel mode plans nothing. It still runs the nodes in order, and needs two threads to stay on.
		err = errors.Join(options.SetExecutionMode(ort.ExecutionModeParallel), options.SetInterOpNumThreads(2),
			options.AddSessionConfigEntry("session.inter_op.allow_spinning", "0"))
	}
	if err == nil && o.Profile != "" {
		err = options.EnableProfiling(o.Profile)
	}
	if err != nil {
		return nil, errors.Join(err, options.Destroy())
	}
	return options, nil
}

func (o Options) appendProvider(options *ort.SessionOptions) error {
	switch o.Provider {
	case "":
		return nil
	case "CUDA":
		return appendConfigured(ort.NewCUDAProviderOptions, options.AppendExecutionProviderCUDA, o.ProviderOptions)
	case "Tensorrt":
		return appendConfigured(ort.NewTensorRTProviderOptions, options.AppendExecutionProviderTensorRT, o.ProviderOptions)
	case "OpenVINO":
		return options.AppendExecutionProviderOpenVINO(o.ProviderOptions)
	case "Dml":
		return appendDirectML(options, o.ProviderOptions)
	default:
		return options.AppendExecutionProvider(o.Provider+"ExecutionProvider", o.ProviderOptions)
	}
}

// providerOptions are the settings of a provider that has a type for them.
type providerOptions interface {
	Update(map[string]string) error
	Destroy() error
}

func appendConfigured[T providerOptions](create func() (T, error), appendTo func(T) error, settings map[string]string) error {
	provider, err := create()
	if err != nil {
		return err
	}
	if err = provider.Update(settings); err == nil {
		err = appendTo(provider)
	}
	return errors.Join(err, provider.Destroy())
}

func appendDirectML(options *ort.SessionOptions, settings map[string]string) error {
	device := 0
	for key, value := range settings {
		var err error
		if device, err = strconv.Atoi(value); err != nil || key != "device_id" {
			return fmt.Errorf("the only option is a whole device_id, got %s=%s", key, value)
		}
	}
	return options.AppendExecutionProviderDirectML(device)
}
