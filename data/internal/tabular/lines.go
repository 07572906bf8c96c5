package tabular

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

const (
	bufferSize     = 64 << 10
	encodingAdvice = "save the file as UTF-8, or set table.Options.Encoding to its encoding, such as windows-1252, windows-1251, shift_jis or utf-16le"
)

// ParquetMark starts a Parquet file. Its last byte, the start of a header, tells it from a column called PAR1.
const ParquetMark = "PAR1\x15"

// line is one line of a file, as UTF-8 and without its ending.
type line struct {
	text   string
	number int
	// unfinished marks a last line without an ending, and garbled one that is not in the file's encoding.
	unfinished, garbled bool
}

// blank also holds for the fence around a table that was pasted from Markdown.
func (l line) blank() bool {
	language, fenced := strings.CutPrefix(l.text, "```")
	return trim(l.text) == "" || fenced && cell.Fold(language) == trim(language)
}

// lines reads text line by line. It never waits for a byte beyond the line's end.
type lines struct {
	file string
	// source is nil if the unread lines are all there is.
	source *bufio.Reader
	// unread holds lines that were read ahead, to be given out again.
	unread []line
	// decoded says that the source is not UTF-8, and its decoder writes U+FFFD for bytes that it cannot read.
	decoded bool
	// zipped says that the source knows its own end, so that its last line is whole.
	zipped bool

	number     int
	bytes      int64
	partial    []byte
	afterCR    bool
	discarding bool
}

func newLines(file string, r io.Reader, encoding string) (*lines, error) {
	l, source := &lines{file: file}, bufio.NewReaderSize(r, bufferSize)
	if l.zipped = hasPrefix(source, "\x1f\x8b"); l.zipped {
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return nil, fault.File(file, "the gzip header is damaged: %w", err)
		}
		source = bufio.NewReaderSize(unzipped, bufferSize)
	}
	if hasPrefix(source, "PK\x03\x04") || hasPrefix(source, "\xd0\xcf\x11\xe0") {
		return nil, fault.File(file, "this is a workbook or a zip archive, not text; save the sheet as CSV, or unpack the archive")
	}
	if hasPrefix(source, ParquetMark) {
		return nil, fault.File(file, "this is Parquet, not text; it cannot be gzipped or streamed from a pipe, and Go programs read it with package parquet")
	}
	decoder := transform.Transformer(transform.Nop) // UTF-8 is checked line by line, so that a stream outlives a bad byte
	if encoding != "" {
		charset, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, fault.File(file, "table.Options.Encoding %q is unknown; try utf-8, utf-16le, windows-1252 or shift_jis", encoding)
		}
		if l.decoded = charset != unicode.UTF8; l.decoded {
			decoder = charset.NewDecoder()
		}
	}
	l.source = bufio.NewReader(transform.NewReader(source, unicode.BOMOverride(decoder)))
	return l, nil
}

// hasPrefix peeks byte by byte, so that it does not wait on a pipe for bytes that it has no need of.
func hasPrefix(r *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := r.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

func (l *lines) pushBack(ahead []line) {
	if len(ahead) > 0 {
		l.unread = append(ahead[:len(ahead):len(ahead)], l.unread...)
	}
}

// peek returns the coming lines, up to the first after which enough holds, and leaves them unread.
func (l *lines) peek(enough func(ahead []line) bool) ([]line, error) {
	var ahead []line
	defer func() { l.pushBack(ahead) }()
	for {
		next, err := l.next()
		if errors.Is(err, io.EOF) {
			return ahead, nil
		}
		if next.number > 0 {
			ahead = append(ahead, next)
		}
		if err != nil && !next.unfinished { // a writer may stop within a character
			return nil, err
		} else if enough(ahead) {
			return ahead, nil
		}
	}
}

// dropThrough passes over the lines up to a number.
func (l *lines) dropThrough(number int) error {
	for number > 0 {
		next, err := l.next()
		if errors.Is(err, io.EOF) || err == nil && next.number == number {
			break
		} else if next.number > number {
			l.pushBack([]line{next})
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *lines) next() (next line, err error) {
	if len(l.unread) > 0 {
		next, l.unread = l.unread[0], l.unread[1:]
	} else if next, err = l.read(); err != nil {
		return line{}, err
	}
	if next.garbled {
		return next, fault.Row(l.file, next.number, "", "the line has bytes that are not text in the expected encoding; %s", encodingAdvice)
	}
	return next, nil
}

func (l *lines) read() (line, error) {
	raw, ended, err := l.readRaw()
	if err != nil {
		return line{}, err
	}
	if l.number == 1 && bytes.Contains(bytes.TrimRight(raw, "\x00"), []byte{0}) {
		return line{}, fault.File(l.file, "this is not text; data can be CSV, TSV, JSON Lines, Parquet, .npy, .npz, .safetensors, .pb or a folder of pictures. "+
			"If it is a table, %s", encodingAdvice)
	}
	return line{
		// Files that were joined have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
		text:   strings.TrimSuffix(strings.TrimLeft(string(raw), "\ufeff"), "\x1a"),
		number: l.number, unfinished: !ended && !l.zipped,
		garbled: !utf8.Valid(raw) || l.decoded && bytes.ContainsRune(raw, utf8.RuneError),
	}, nil
}

func (l *lines) readRaw() (raw []byte, ended bool, err error) {
	l.partial = l.partial[:0]
	for l.source != nil {
		chunk, ended, err := l.readChunk()
		switch {
		case errors.Is(err, io.EOF) && len(l.partial) > 0:
			l.number++
			return l.partial, false, nil
		case errors.Is(err, io.EOF):
			return nil, false, io.EOF
		case err != nil:
			return nil, false, &fault.Error{File: l.file, Line: l.number + 1, Err: err}
		case l.discarding:
			l.discarding = !ended
			continue
		case len(l.partial)+len(chunk) > MaxLineBytes:
			l.number++
			l.discarding = !ended
			return nil, false, fault.Row(l.file, l.number, "", "the line is longer than the limit of %d MiB", MaxLineBytes>>20)
		}
		l.partial = append(l.partial, chunk...)
		if ended {
			l.number++
			return l.partial, true, nil
		}
	}
	return nil, false, io.EOF
}

// readChunk consumes what has arrived of the current line. Any of LF, CR and CRLF ends a line.
func (l *lines) readChunk() (chunk []byte, ended bool, err error) {
	if _, err := l.source.Peek(1); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, false, errors.New("the compressed file is cut short")
	} else if err != nil {
		return nil, false, err
	}
	arrived, _ := l.source.Peek(l.source.Buffered())
	chunk, _, _ = bytes.Cut(arrived, []byte("\n"))
	chunk, _, _ = bytes.Cut(chunk, []byte("\r"))
	used := min(len(chunk)+1, len(arrived))
	ended = len(chunk) < len(arrived) && (!l.afterCR || arrived[0] != '\n')
	l.afterCR = arrived[used-1] == '\r'
	if l.bytes += int64(used); l.bytes > MaxFileBytes {
		return nil, false, errors.New("the text is longer than the limit of 1 TiB")
	}
	_, err = l.source.Discard(used)
	return chunk, ended, err
}
