package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/prediction"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// streamAnswers writes a stream's predictions. A nil one writes nothing.
type streamAnswers struct {
	// open waits for the first prediction, which may settle the class axis.
	open   func() *prediction.Writer
	writer *prediction.Writer
	// file is nil unless the predictions go to a regular file.
	file *os.File
	// eager passes each prediction on at once.
	eager bool
}

func (s *stream) openAnswers(stdout io.Writer, resumed bool) (*streamAnswers, error) {
	path := string(s.Config.Stream.Predictions)
	if path == "" {
		return nil, nil
	}
	a, out := &streamAnswers{eager: s.rows.Live()}, stdout
	style := prediction.Style{Format: prediction.FormatOf(path)}
	if style.Format == prediction.JSON || path == files.Stdin && s.JSON {
		style.Format = prediction.JSONLines // an array would never end
	}
	if path != files.Stdin {
		file, err := s.openAnswersFile(path)
		if err != nil {
			return nil, usererr.Mark(err)
		}
		out, s.closers = file, append(s.closers, file.Close)
		if style.Continued, err = s.rewindAnswers(a, file, resumed); err != nil {
			return nil, err
		}
	}
	a.open = func() *prediction.Writer { return s.Predictions(out, style, s.rows.Schema) }
	return a, nil
}

func (s *stream) openAnswersFile(path string) (*os.File, error) {
	for _, data := range []string{string(s.Config.Data.Train), string(s.Config.Stream.ReplayData)} {
		if sameFile(path, data) {
			return nil, fmt.Errorf("writing %s would replace the data", path)
		}
	}
	if err := errors.Join(checkNotInput(path, s.Config), os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// rewindAnswers drops the predictions that this process will make again, and reports whether any remain.
func (s *stream) rewindAnswers(a *streamAnswers, file *os.File, resumed bool) (continued bool, err error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false, err
	}
	a.file = file
	if name := filepath.Base(file.Name()); name != s.Answers {
		s.Answers, s.Written = name, 0
	}
	if resumed && s.rows.Live() { // a pipe's rows do not come again
		return info.Size() > 0, nil
	}
	size := min(s.Written, info.Size())
	return size > 0, os.Truncate(file.Name(), size)
}

func (a *streamAnswers) write(outputs train.Batch, line int) error {
	if a == nil {
		return nil
	}
	if a.writer == nil {
		a.writer = a.open()
	}
	err := a.writer.WriteLine(outputs, line)
	if err == nil && a.eager {
		err = a.writer.Flush()
	}
	return inKey("stream.predictions", err)
}

// syncAnswers puts the predictions so far on disk, and notes how far they reach.
func (s *stream) syncAnswers() (err error) {
	a := s.answers
	if a != nil && a.writer != nil {
		err = a.writer.Flush()
	}
	if err == nil && a != nil && a.file != nil {
		s.Written, err = a.file.Seek(0, io.SeekEnd)
		err = errors.Join(err, a.file.Sync())
	}
	return inKey("stream.predictions", err)
}
