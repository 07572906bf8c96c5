// Package console writes what a person reads while a command runs: notes, warnings and progress.
// A terminal gets a progress bar, and a log gets plain lines.
package console

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// logInterval is the time between progress lines in a log.
	logInterval = 10 * time.Second
	// barColumns is the width of a bar without its status.
	barColumns = 27
)

// Console is safe for concurrent use.
type Console struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	lastLine time.Time
}

// New returns a console that writes to out.
func New(out io.Writer) *Console {
	file, ok := out.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &Console{out: out, terminal: terminal, lastLine: time.Now()}
}

// Printf writes a line, above the progress bar if there is one.
func (c *Console) Printf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear() // The next call of Progress draws it again.
	}
	c.writeLine(fmt.Sprintf(format, args...))
}

// Warnf writes a line that starts with "warning:".
func (c *Console) Warnf(format string, args ...any) {
	c.Printf("warning: "+format, args...)
}

// Write lets code that logs whole lines to an [io.Writer] use the console.
func (c *Console) Write(line []byte) (int, error) {
	c.Printf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// Progress shows that done of total steps are taken. A total of 0 or less is unknown. Call it a
// few times a second: in a log it writes a line only after a long silence.
func (c *Console) Progress(done, total int64, status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.terminal:
		if c.bar == nil {
			c.bar = newBar(c.out, total)
		}
		c.bar.Describe(fitted(Printable(status), c.columns()-barColumns))
		_ = c.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
	case time.Since(c.lastLine) < logInterval:
	case total > 0:
		c.writeLine(fmt.Sprintf("step %d/%d  %s", done, total, status))
	default:
		c.writeLine(fmt.Sprintf("step %d  %s", done, status))
	}
}

// EndProgress removes the progress bar.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
		_ = c.bar.Exit()
		c.bar = nil
	}
}

func (c *Console) writeLine(line string) {
	fmt.Fprintln(c.out, Printable(line))
	c.lastLine = time.Now()
}

func newBar(out io.Writer, total int64) *progressbar.ProgressBar {
	options := []progressbar.Option{
		progressbar.OptionSetWriter(out),
		progressbar.OptionSetWidth(14),
		progressbar.OptionSetPredictTime(false), // The estimate would count a resumed run's earlier steps as done just now.
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish(),
	}
	if total <= 0 {
		return progressbar.NewOptions64(-1, append(options, progressbar.OptionShowCount())...) // A spinner.
	}
	return progressbar.NewOptions64(total, options...)
}

func (c *Console) columns() int {
	if file, ok := c.out.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			return columns
		}
	}
	return 80
}

// fitted drops a status's last parts until it has room. A bar that wraps would leave a line behind
// each time it is drawn.
func fitted(status string, room int) string {
	for status != "" && len(status) > room {
		status = status[:max(strings.LastIndex(status, "  "), 0)]
	}
	return status
}

// Printable escapes control characters other than newline and tab, so that a name from a user's
// file cannot drive the terminal.
func Printable(text string) string {
	var printable strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r) {
			printable.WriteRune(r)
		} else {
			printable.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return printable.String()
}
