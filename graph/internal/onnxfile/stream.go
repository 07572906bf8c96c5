package onnxfile

import (
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

var (
	graphField       = modelMessage.Fields().ByName("graph")
	initializerField = graphField.Message().Fields().ByName("initializer")
)

// stream writes the bytes that [Marshal] would return, without gathering the initializers in memory.
func stream(w io.Writer, model *onnxpb.ModelProto, data dataReader) error {
	s, graph := streamer{w: w}, model.GetGraph()
	s.around(model, graphField, func() {
		s.header(graphField, proto.Size(graph))
		s.around(graph, initializerField, func() {
			for _, t := range graph.GetInitializer() {
				s.header(initializerField, proto.Size(t))
				s.around(t, rawDataField, func() {
					s.header(rawDataField, len(t.RawData))
					s.write(data(t))
				})
			}
		})
	})
	return s.err
}

// streamer keeps its first error, and then writes nothing.
type streamer struct {
	w   io.Writer
	err error
}

func (s *streamer) write(data []byte) {
	if s.err == nil {
		_, s.err = s.w.Write(data)
	}
}

func (s *streamer) header(field protoreflect.FieldDescriptor, size int) {
	s.write(protowire.AppendVarint(protowire.AppendTag(nil, field.Number(), protowire.BytesType), uint64(size)))
}

// around writes a message's other fields, and has writeField write one in its place among them.
func (s *streamer) around(message proto.Message, field protoreflect.FieldDescriptor, writeField func()) {
	fields, others := message.ProtoReflect(), message.ProtoReflect().New()
	fields.Range(func(other protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if other != field {
			others.Set(other, value)
		}
		return true
	})
	others.SetUnknown(fields.GetUnknown())
	encoded, _ := proto.Marshal(others.Interface()) // Only a missing required field fails, and ONNX has none.
	place := 0
	for place < len(encoded) {
		number, _, size := protowire.ConsumeField(encoded[place:])
		if number > field.Number() {
			break
		}
		place += size
	}
	s.write(encoded[:place])
	if fields.Has(field) {
		writeField()
	}
	s.write(encoded[place:])
}
