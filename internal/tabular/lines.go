package tabular

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

const bufferSize = 64 << 10

// line is one line of a file, as UTF-8 and without its ending.
type line struct {
	text   string
	number int
}

// blank also holds for the fence around a table that was pasted from Markdown.
func (l line) blank() bool { return trim(l.text) == "" || strings.HasPrefix(l.text, "```") }

// lines reads text line by line. It never waits for a byte beyond the line's end.
type lines struct {
	file   string
	source *bufio.Reader
	// unread holds lines that were read ahead, to be given out again.
	unread []line

	number     int
	bytes      int64
	partial    []byte
	afterCR    bool
	discarding bool
}

func newLines(file string, r io.Reader, encodingName string) (*lines, error) {
	source := bufio.NewReaderSize(r, bufferSize)
	if hasPrefix(source, "\x1f\x8b") {
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return nil, fault.File(file, "the gzip header is damaged: %w", err)
		}
		source = bufio.NewReaderSize(unzipped, bufferSize)
	}
	if hasPrefix(source, "PK\x03\x04") || hasPrefix(source, "\xd0\xcf\x11\xe0") {
		return nil, fault.File(file, "this is a workbook or a zip archive, not text; save the sheet as CSV, or unpack the archive")
	}
	charset, err := chooseEncoding(source, encodingName)
	if err != nil {
		return nil, fault.File(file, "data.encoding %q is unknown; try utf-8, utf-16le, windows-1252 or shift_jis", encodingName)
	}
	if charset != nil {
		source = bufio.NewReaderSize(transform.NewReader(source, charset.NewDecoder()), bufferSize)
	}
	return &lines{file: file, source: source}, nil
}

// hasPrefix looks no further than it must, because a pipe may have no more to give yet.
func hasPrefix(r *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := r.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

// chooseEncoding returns nil for text that is UTF-8 or, line by line, Windows-1252.
func chooseEncoding(r *bufio.Reader, name string) (encoding.Encoding, error) {
	head, _ := r.Peek(2)
	switch {
	case len(head) == 2 && (string(head) == "\xff\xfe" || head[0] != 0 && head[1] == 0):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	case len(head) == 2 && (string(head) == "\xfe\xff" || head[0] == 0 && head[1] != 0):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM), nil
	case name != "":
		return htmlindex.Get(name)
	}
	return nil, nil
}

func (l *lines) pushBack(ahead []line) { l.unread = append(ahead[:len(ahead):len(ahead)], l.unread...) }

func (l *lines) next() (line, error) {
	if len(l.unread) > 0 {
		next := l.unread[0]
		l.unread = l.unread[1:]
		return next, nil
	}
	raw, err := l.readRaw()
	if err != nil {
		return line{}, err
	}
	if !utf8.Valid(raw) {
		raw, _ = charmap.Windows1252.NewDecoder().Bytes(raw) // every byte has a meaning, so it cannot fail
	}
	// Files that were joined have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
	return line{strings.TrimSuffix(strings.TrimLeft(string(raw), "\ufeff"), "\x1a"), l.number}, nil
}

func (l *lines) readRaw() ([]byte, error) {
	l.partial = l.partial[:0]
	for {
		chunk, ended, err := l.readChunk()
		switch {
		case errors.Is(err, io.EOF) && len(l.partial) > 0:
			ended = true
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case err != nil:
			return nil, &fault.Error{File: l.file, Line: l.number + 1, Err: err}
		case l.discarding:
			l.discarding = !ended
			continue
		case len(l.partial)+len(chunk) > MaxLineBytes:
			l.number++
			l.discarding = !ended
			return nil, fault.Row(l.file, l.number, "", "the line is longer than the limit of %d MiB", MaxLineBytes>>20)
		}
		l.partial = append(l.partial, chunk...)
		if ended {
			l.number++
			return l.partial, nil
		}
	}
}

// readChunk consumes what has arrived of the current line. Any of LF, CR and CRLF ends a line.
func (l *lines) readChunk() (chunk []byte, ended bool, err error) {
	if _, err := l.source.Peek(1); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, false, errors.New("the compressed file is cut short")
	} else if err != nil {
		return nil, false, err
	}
	chunk, _ = l.source.Peek(l.source.Buffered())
	used := len(chunk)
	if l.afterCR && chunk[0] == '\n' {
		chunk, used, l.afterCR = nil, 1, false
	} else if end := bytes.IndexAny(chunk, "\r\n"); end >= 0 {
		chunk, used, ended, l.afterCR = chunk[:end], end+1, true, chunk[end] == '\r'
	} else {
		l.afterCR = false
	}
	if l.bytes += int64(used); l.bytes > MaxFileBytes {
		return nil, false, errTooLarge
	}
	_, err = l.source.Discard(used)
	return chunk, ended, err
}

var errTooLarge = errors.New("the text is longer than the limit of 1 TiB")
