package serve

import (
	"net/http"

	"github.com/onnxtrain/onnxtrain/internal/version"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// health gives both fields: the protocol's text asks for "live" from either route, and KServe's client for "ready".
func health(w http.ResponseWriter, _ *http.Request) {
	answer, _ := jsonReply(map[string]bool{"live": true, "ready": true}) // Booleans always encode.
	answer.send(w)
}

func (h *handler) modelReady(*http.Request, []byte) (reply, error) {
	return jsonReply(map[string]any{"name": h.options.Name, "ready": true})
}

func (h *handler) serverMetadata(*http.Request, []byte) (reply, error) {
	return jsonReply(map[string]any{"name": "onnxtrain", "version": version.String(), "extensions": []string{"binary_tensor_data", "feedback"}})
}

func (h *handler) modelMetadata(*http.Request, []byte) (reply, error) {
	return jsonReply(map[string]any{
		"name": h.options.Name, "platform": "onnx_onnxv1", "inputs": describe(h.learner.Task().Inputs), "outputs": describe(h.learner.Outputs()),
	})
}

// describe gives a tensor of unknown rank one open axis, since the protocol cannot say that.
func describe(specs []tensor.Spec) []wireTensor {
	described := []wireTensor{}
	for _, spec := range specs {
		if spec.Shape == nil {
			spec.Shape = []int{tensor.Dynamic}
		}
		described = append(described, wireTensor{Name: spec.Name, Datatype: datatypes[spec.DType], Shape: spec.Shape})
	}
	return described
}
