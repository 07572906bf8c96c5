package serve

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// jsonLengthHeader says where a body's JSON ends and its binary tensors begin.
const jsonLengthHeader = "Inference-Header-Content-Length"

type inferRequest struct {
	ID         id           `json:"id"`
	Parameters parameters   `json:"parameters"`
	Inputs     []wireTensor `json:"inputs"`
	Outputs    []wireTensor `json:"outputs"`
}

type inferResponse struct {
	Model   string       `json:"model_name"`
	ID      id           `json:"id"`
	Outputs []wireTensor `json:"outputs"`
}

// wireTensor is an input, an output, a request for an output, or a description of either.
type wireTensor struct {
	Name       string          `json:"name"`
	Datatype   string          `json:"datatype"`
	Shape      []int           `json:"shape"`
	Parameters parameters      `json:"parameters,omitzero"`
	Data       json.RawMessage `json:"data,omitempty"`
}

// parameters holds those of Triton's extensions that change what a request means. Others are ignored.
type parameters struct {
	BinarySize    *int  `json:"binary_data_size,omitempty"`
	Binary        *bool `json:"binary_data,omitempty"`
	BinaryOutputs bool  `json:"binary_data_output,omitempty"`
	// Extensions that the server refuses.
	Classification int    `json:"classification,omitempty"`
	SharedMemory   string `json:"shared_memory_region,omitempty"`
}

func (h *handler) infer(r *http.Request, body []byte) (reply, error) {
	text, binary, err := splitBody(r, body)
	if err != nil {
		return reply{}, err
	}
	var request inferRequest
	if err := decode(text, &request); err != nil {
		return reply{}, err
	}
	inputs, err := h.readInputs(request.Inputs, binary)
	if err != nil {
		return reply{}, err
	}
	if err := h.checkOutputs(request.Outputs); err != nil {
		return reply{}, err
	}
	outputs, err := h.learner.PredictTensors(r.Context(), string(request.ID), inputs)
	if err != nil {
		return reply{}, err
	}
	return h.inferReply(request, outputs)
}

func splitBody(r *http.Request, body []byte) (text, binary []byte, err error) {
	header := r.Header.Get(jsonLengthHeader)
	if header == "" {
		return body, nil, nil
	}
	length, err := strconv.Atoi(header)
	if err != nil || length < 0 || length > len(body) {
		return nil, nil, badRequest("%s is %s, and the body has %d bytes", jsonLengthHeader, fault.Quote(header), len(body))
	}
	return body[:length], body[length:], nil
}

// readInputs gives each input the model's own type, where its values fit that.
func (h *handler) readInputs(given []wireTensor, binary []byte) (train.Batch, error) {
	inputs, specs, rest := train.Batch{}, h.learner.Task().Inputs, bytes.NewBuffer(binary)
	for _, input := range given {
		at := slices.IndexFunc(specs, func(spec tensor.Spec) bool { return spec.Name == input.Name })
		if at < 0 {
			return nil, badRequest("there is no input %s: the model takes %v", fault.Quote(input.Name), specs)
		} else if inputs[input.Name] != nil {
			return nil, badRequest("the input %q is given twice", input.Name)
		}
		if len(input.Shape) > 0 {
			if err := h.checkRows(input.Shape[0]); err != nil {
				return nil, err
			}
		}
		value, err := input.read(rest)
		if err == nil {
			value, err = value.Convert(specs[at].DType)
		}
		if err != nil {
			return nil, badRequest("the input %q: %w", input.Name, err)
		}
		inputs[input.Name] = value
	}
	if rest.Len() > 0 {
		return nil, badRequest("%d bytes follow the last input", rest.Len())
	}
	for _, spec := range specs {
		if inputs[spec.Name] == nil {
			return nil, badRequest(`"inputs" lacks %v`, spec)
		}
	}
	return inputs, nil
}

func (w wireTensor) read(binary *bytes.Buffer) (*tensor.Tensor, error) {
	dtype, err := parseDatatype(w.Datatype)
	switch size := w.Parameters.BinarySize; {
	case err != nil:
		return nil, err
	case w.Shape == nil || slices.ContainsFunc(w.Shape, func(dim int) bool { return dim < 1 }):
		return nil, errors.New(`it needs a "shape" whose sizes are above 0`)
	case (size == nil) == (w.Data == nil || string(w.Data) == "null"):
		return nil, errors.New(`it needs either "data" or the parameter "binary_data_size"`)
	case size == nil:
		return parseData(w.Data, dtype, w.Shape)
	case *size < 0 || *size > binary.Len():
		return nil, fmt.Errorf("its binary_data_size is %d, and %d bytes are left after the JSON that %s measures", *size, binary.Len(), jsonLengthHeader)
	default:
		return tensor.FromBytes(dtype, binary.Next(*size), w.Shape...)
	}
}

// checkOutputs comes before the prediction, which would keep the request for its label.
func (h *handler) checkOutputs(wanted []wireTensor) error {
	if len(wanted) == 0 {
		return nil
	}
	specs := h.learner.Outputs()
	for i, output := range wanted {
		switch {
		case !slices.ContainsFunc(specs, func(spec tensor.Spec) bool { return spec.Name == output.Name }):
			return badRequest("there is no output %s: the model gives %v", fault.Quote(output.Name), specs)
		case slices.ContainsFunc(wanted[:i], func(earlier wireTensor) bool { return earlier.Name == output.Name }):
			return badRequest("the output %q is asked for twice", output.Name)
		case output.Parameters.Classification != 0 || output.Parameters.SharedMemory != "":
			return badRequest("the output %q asks for classification or shared memory, which are extensions that this server lacks", output.Name)
		}
	}
	return nil
}

func (h *handler) inferReply(request inferRequest, outputs train.Batch) (a reply, err error) {
	response := inferResponse{Model: h.options.Name, ID: request.ID, Outputs: request.Outputs}
	if len(response.Outputs) == 0 {
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			response.Outputs = append(response.Outputs, wireTensor{Name: name})
		}
	}
	var binary [][]byte
	for i, wanted := range response.Outputs {
		value := outputs[wanted.Name]
		if value == nil {
			return reply{}, fmt.Errorf("the model did not give its output %q", wanted.Name)
		}
		output := wireTensor{Name: wanted.Name, Datatype: datatypes[value.DType()], Shape: append([]int{}, value.Shape()...)}
		if *cmp.Or(wanted.Parameters.Binary, &request.Parameters.BinaryOutputs) {
			binary = append(binary, value.Bytes())
			output.Parameters.BinarySize = new(len(binary[len(binary)-1]))
		} else if output.Data, err = formatData(value); err != nil {
			return reply{}, err
		}
		response.Outputs[i] = output
	}
	if a, err = jsonReply(response); binary != nil {
		a.contentType, a.jsonLength, a.body = "application/octet-stream", len(a.body), append(a.body, slices.Concat(binary...)...)
	}
	return a, err
}

func (h *handler) feedback(r *http.Request, body []byte) (reply, error) {
	var request struct {
		ID     id              `json:"id"`
		Target json.RawMessage `json:"target"`
	}
	if err := decode(body, &request); err != nil {
		return reply{}, err
	}
	if request.ID == "" || request.Target == nil {
		return reply{}, badRequest(`feedback needs the "id" of an inference request, and a "target" with a label for each of its rows`)
	}
	target, err := h.readTarget(request.Target)
	if err != nil {
		return reply{}, badRequest("the target: %w", err)
	}
	if err := h.learner.LabelTensor(r.Context(), string(request.ID), target); err != nil {
		return reply{}, err
	}
	return jsonReply(map[string]any{"model_name": h.options.Name, "id": request.ID})
}

// readTarget takes numbers as they are, and strings as the labels of classes.
func (h *handler) readTarget(text json.RawMessage) (*tensor.Tensor, error) {
	if text[0] != '[' {
		text = slices.Concat([]byte{'['}, text, []byte{']'})
	}
	if !bytes.ContainsRune(text, '"') {
		return parseElements(text, tensor.Float64)
	}
	task, classes := h.learner.Task(), map[string]float64{}
	labels := task.Labels
	if schema := h.learner.Schema(); schema != nil && schema.Labels != nil {
		labels = schema.Labels
	}
	for class, label := range labels {
		classes[label] = float64(class)
	}
	want := "a number"
	if len(labels) > 0 {
		want = "one of " + fault.List(labels)
	}
	return parseAs(text, tensor.Float64, want, func(token []byte) (float64, error) {
		var label string
		err := json.Unmarshal(token, &label)
		class, known := classes[label]
		if err != nil || !known || token[0] != '"' {
			return 0, strconv.ErrSyntax
		}
		return class, nil
	})
}
