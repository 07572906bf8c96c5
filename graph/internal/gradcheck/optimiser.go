package gradcheck

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/fusion"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// compareOptimised fails if the runtime's optimiser changes what a model computes. Most fusions need
// constants, so it also tries the model with every weight but the first input frozen.
func (c *checker) compareOptimised(model []byte, session *onnxrt.Session, inputs batch) error {
	want, err := c.runtime.Run(c.ctx, model, c.feeds(session, inputs))
	if err != nil {
		return fmt.Errorf("unoptimised: %w", err)
	}
	frozen, err := c.loadFrozen(model, inputs)
	if err != nil {
		return fmt.Errorf("with frozen weights: %w", err)
	}
	defer frozen.Close()
	for what, optimised := range map[string]*onnxrt.Session{"optimised": session, "optimised with frozen weights": frozen} {
		got, err := c.run(optimised, inputs)
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		for name := range want {
			if err := Close(got[name], want[name], 1e-3); err != nil {
				return fmt.Errorf("%s, %s: %w", what, name, err)
			}
		}
	}
	return nil
}

func (c *checker) loadFrozen(encoded []byte, inputs batch) (*onnxrt.Session, error) {
	model := &onnxpb.ModelProto{}
	if err := proto.Unmarshal(encoded, model); err != nil {
		return nil, err
	}
	for _, in := range c.draw.inputs[1:] {
		at := slices.IndexFunc(model.Graph.Input, func(info *onnxpb.ValueInfoProto) bool { return info.GetName() == in.value.Name })
		if in.trained && at >= 0 {
			model.Graph.Input = slices.Delete(model.Graph.Input, at, at+1)
			onnxfile.AddInitializer(model, in.value.Name, inputs[in.value.Name])
		}
	}
	fusion.Guard(model)
	encoded, err := proto.Marshal(model)
	if err != nil {
		return nil, err
	}
	return c.runtime.Load(encoded)
}
