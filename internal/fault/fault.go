// Package fault describes what is wrong with a user's data, and where.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// Error is a fault in the user's data, or in the settings that describe it.
type Error struct {
	File string
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Column describes the column, as in `3 ("age")`. It may be empty.
	Column string
	// Row marks a fault that is confined to one row, so that reading can go on.
	Row bool
	Err error
}

func (e *Error) Error() string {
	var place []string
	if e.File != "" {
		place = append(place, Printable(e.File))
	}
	if e.Line > 0 {
		place = append(place, "line "+strconv.Itoa(e.Line))
	}
	if e.Column != "" {
		place = append(place, "column "+e.Column)
	}
	if len(place) == 0 {
		return e.Err.Error()
	}
	return strings.Join(place, ", ") + ": " + e.Err.Error()
}

// Unwrap returns the cause, marked as one that the user can fix.
func (e *Error) Unwrap() error { return usererr.Mark(e.Err) }

// File returns a fault of a whole file.
func File(file, format string, args ...any) *Error {
	return &Error{File: file, Err: fmt.Errorf(format, args...)}
}

// Empty returns the fault of a file without rows.
func Empty(file string) *Error { return File(file, "there are no rows of data") }

// Path returns an error as the fault of a file, without the path that the system's errors repeat.
func Path(file string, err error) *Error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &Error{File: file, Err: err}
}

// Row returns a fault of one row.
func Row(file string, line int, column, format string, args ...any) *Error {
	return &Error{File: file, Line: line, Column: column, Row: true, Err: fmt.Errorf(format, args...)}
}

// IsRow reports whether err is confined to one row.
func IsRow(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Row
}

// Quote makes text from a user's file short and safe to print.
func Quote(text string) string {
	const limit = 60
	if len(text) > limit {
		return strconv.Quote(strings.ToValidUTF8(text[:limit], "")) + "..."
	}
	return strconv.Quote(text)
}

// List quotes names, and leaves out the middle of a long list.
func List(names []string) string {
	const head, tail = 12, 3
	if len(names) > head+tail+1 {
		return fmt.Sprintf("%s, (%d more), %s", List(names[:head]), len(names)-head-tail, List(names[len(names)-tail:]))
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// Printable returns text as it is, or quoted if it could break a line or steer a terminal.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
