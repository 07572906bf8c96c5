package data

import (
	"context"
	"io"
	"os"
)

// live reads a pipe in the background, so that a cancelled context ends a read that would block.
type live struct {
	*io.PipeReader
	stop func() bool
}

// openLive returns at once, although opening a named pipe waits for its writer.
func openLive(ctx context.Context, path string, stdin io.Reader) *live {
	r, w := io.Pipe()
	go func() { w.CloseWithError(copyLive(w, path, stdin)) }()
	return &live{PipeReader: r, stop: context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })}
}

func copyLive(w io.Writer, path string, stdin io.Reader) error {
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return fileFault("", err)
		}
		defer file.Close()
		stdin = file
	} else if stdin == nil {
		stdin = os.Stdin
	}
	_, err := io.Copy(w, stdin)
	return err
}

func (l *live) Close() error {
	l.stop()
	return l.PipeReader.Close()
}
