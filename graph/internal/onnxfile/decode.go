package onnxfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

var (
	modelMessage = (&onnxpb.ModelProto{}).ProtoReflect().Descriptor()
	nodeMessage  = (&onnxpb.NodeProto{}).ProtoReflect().Descriptor()
	rawDataField = (&onnxpb.TensorProto{}).ProtoReflect().Descriptor().Fields().ByName("raw_data")

	errNotONNX = errors.New("it is not an ONNX file, or it is damaged or cut short")
)

// decode parses a model and takes over data: the tensors of the result point into it. The protobuf
// library would copy every tensor, so it only sees a skeleton in which a number stands for each.
func decode(data []byte) (*onnxpb.ModelProto, error) {
	s := scanner{file: data}
	if err := s.message(modelMessage, 0, len(data), 0); err != nil {
		if errors.Is(err, errNotONNX) {
			return nil, notONNX(data)
		}
		return nil, err
	}
	model := &onnxpb.ModelProto{}
	if err := proto.Unmarshal(s.skeleton, model); err != nil || model.GetGraph() == nil {
		return nil, notONNX(data)
	}
	blobs := s.alignedBlobs()
	for _, t := range Tensors(model) {
		if t.RawData != nil {
			t.RawData = blobs[binary.LittleEndian.Uint32(t.RawData)]
		}
	}
	return model, nil
}

// notONNX names the files that people most often mistake for a model.
func notONNX(data []byte) error {
	switch {
	case len(data) == 0:
		return errors.New("it is not an ONNX file: it is empty")
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return errors.New("it is not an ONNX file but a Git LFS pointer: fetch the model with `git lfs pull`")
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return errors.New("it is not an ONNX file but a zip archive, such as PyTorch and Keras save: export the model to ONNX")
	case len(data) > 8 && string(data[4:8]) == "ORTM":
		return errors.New("it is not an ONNX file but ONNX Runtime's own format: use the .onnx file that it was made from")
	default:
		return errNotONNX
	}
}

// scanner walks the wire format, enforces the limits and writes the skeleton.
type scanner struct {
	file          []byte
	skeleton      []byte
	blobs         []span
	fields, nodes int
}

type span struct{ start, end int }

func (s *scanner) message(message protoreflect.MessageDescriptor, start, end, depth int) error {
	if message == nodeMessage {
		s.nodes++
	}
	switch {
	case depth > maxMessageDepth:
		return fmt.Errorf("its subgraphs nest deeper than the limit of %d", MaxNesting)
	case s.nodes > MaxNodes:
		return fmt.Errorf("it has more nodes than the limit of %d", MaxNodes)
	}
	for start < end {
		number, kind, size := protowire.ConsumeField(s.file[start:end])
		if size < 0 {
			return errNotONNX
		}
		field := message.Fields().ByNumber(number)
		if kind != protowire.BytesType || field == nil {
			s.skeleton = append(s.skeleton, s.file[start:start+size]...)
		} else if err := s.delimited(field, span{start, start + size}, depth); err != nil {
			return err
		}
		start += size
	}
	return nil
}

func (s *scanner) delimited(field protoreflect.FieldDescriptor, whole span, depth int) error {
	if s.fields++; s.fields > maxFields {
		return fmt.Errorf("it has more names, nodes and attributes than the limit of %d", maxFields)
	}
	_, _, tagSize := protowire.ConsumeTag(s.file[whole.start:whole.end])
	payload, _ := protowire.ConsumeBytes(s.file[whole.start+tagSize : whole.end])
	body := span{whole.end - len(payload), whole.end}

	switch {
	case field == rawDataField:
		s.skeleton = protowire.AppendTag(s.skeleton, field.Number(), protowire.BytesType)
		s.skeleton = protowire.AppendBytes(s.skeleton, binary.LittleEndian.AppendUint32(nil, uint32(len(s.blobs))))
		s.blobs = append(s.blobs, body)
	case field.Message() != nil:
		s.skeleton = protowire.AppendTag(s.skeleton, field.Number(), protowire.BytesType)
		lengthAt := len(s.skeleton)
		s.skeleton = append(s.skeleton, make([]byte, paddedVarintSize)...)
		if err := s.message(field.Message(), body.start, body.end, depth+1); err != nil {
			return err
		}
		putPaddedVarint(s.skeleton[lengthAt:], len(s.skeleton)-lengthAt-paddedVarintSize)
	default:
		s.skeleton = append(s.skeleton, s.file[whole.start:whole.end]...)
	}
	return nil
}

// A varint may carry leading zeros, so a length can be filled in after its message is written.
const paddedVarintSize = 5

func putPaddedVarint(dst []byte, value int) {
	for i := range paddedVarintSize - 1 {
		dst[i] = byte(value) | 0x80
		value >>= 7
	}
	dst[paddedVarintSize-1] = byte(value)
}

// alignedBlobs moves each tensor's bytes down to a multiple of 8, over header bytes that the
// skeleton has already copied, so that they can be viewed as numbers in place.
func (s *scanner) alignedBlobs() [][]byte {
	blobs := make([][]byte, len(s.blobs))
	free := 0
	for i, blob := range s.blobs {
		start, size := blob.start&^7, blob.end-blob.start
		if start < free {
			start = blob.start
		}
		if size < minExternalBytes { // It must not keep the whole file alive once the weights have been replaced.
			blobs[i] = append(make([]byte, 0, size+-size&7), s.file[blob.start:blob.end]...)
			continue
		}
		copy(s.file[start:], s.file[blob.start:blob.end])
		free = start + size
		blobs[i] = s.file[start:free:free]
	}
	return blobs
}
