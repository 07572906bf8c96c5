package prediction

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// flushAt is how many bytes of a file's answers are gathered for one write.
const flushAt = 4096

// Stream writes a stream's answers, each after its row's line. It is a [fit.Answers].
type Stream struct {
	Format Format
	// WithID adds each row's id after its line.
	WithID bool
	// Path names the file. If it is empty, the answers go to Stdout.
	Path   string
	Stdout io.Writer
	// Note tells the user where earlier answers have moved to.
	Note func(string)

	writer *Writer
	// unwritten holds what out has not taken yet.
	unwritten bytes.Buffer
	out       io.Writer
	// file is nil unless the answers go to a path.
	file *keptFile
	// live passes each answer on at once.
	live bool
	// failure is why the latest write failed, and reported says that a caller has had it.
	failure  error
	reported bool
}

// Start implements [fit.Answers].
func (s *Stream) Start(from fit.Mark, live bool) (err error) {
	s.out, s.live = s.Stdout, live
	style := Style{Format: s.Format}
	if s.Path != "" {
		if from.File != filepath.Base(s.Path) {
			from = fit.Mark{}
		}
		if s.file, err = openKept(s.Path, from.Written, s.Note); err != nil {
			return usererr.Errorf("stream.predictions: %w", err)
		}
		s.out = s.file
		s.unwritten.Write(from.Unwritten)
		if err := s.flush(); err != nil {
			return s.report()
		}
		if live && from.File != "" { // A pipe's rows do not come again.
			s.failure = s.file.skipToEnd()
		}
		style.continued = s.file.offset > 0
	}
	s.writer = NewWriter(&s.unwritten, style)
	return s.report()
}

// Write implements [fit.Answers].
func (s *Stream) Write(line int, id string, answer data.Answer) error {
	first := []cell{{column: "line", text: strconv.Itoa(line), number: true}}
	if s.WithID {
		first = append(first, cell{column: "id", text: id})
	}
	if err := s.writer.write(answer, first...); err != nil {
		return err
	}
	if err := s.writer.flush(); err != nil {
		return err
	}
	if (s.live || s.unwritten.Len() >= flushAt) && s.flush() != nil {
		return s.report()
	}
	return nil
}

func (s *Stream) flush() error {
	_, s.failure = s.unwritten.WriteTo(s.out)
	return s.failure
}

func (s *Stream) report() error {
	if s.failure == nil || s.reported {
		return nil
	}
	s.reported = true
	return fmt.Errorf("stream.predictions: %w", s.failure)
}

// Mark implements [fit.Answers]. Answers that find no room on the disk travel in the checkpoint.
func (s *Stream) Mark() fit.Mark {
	if s.flush() == nil && s.file != nil {
		s.failure = s.file.sync()
	}
	if s.file == nil {
		return fit.Mark{}
	}
	return fit.Mark{File: filepath.Base(s.Path), Written: s.file.offset, Unwritten: bytes.Clone(s.unwritten.Bytes())}
}

// Close closes the file, and returns any failure to write that no call has returned yet.
func (s *Stream) Close() error {
	if s.file != nil {
		if err := s.file.Close(); s.failure == nil {
			s.failure = err
		}
	}
	return s.report()
}
