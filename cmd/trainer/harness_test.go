package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

// These tests run the command in processes of its own. The test binary serves as the command when
// this variable is set, which saves linking a second one.
const beTheCommand = "ONNXTRAIN_TEST_COMMAND"

var binary, repository string

// patience bounds every wait, so that a hang fails its own test. No test comes near it.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(beTheCommand) != "" {
		main()
	}
	var err, rootErr error
	binary, err = os.Executable()
	repository, rootErr = filepath.Abs("../..")
	if err := errors.Join(err, rootErr, os.Setenv(beTheCommand, "1")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// workspace is a user's folder, in which the binary runs.
type workspace struct {
	*testing.T
	dir string
	env []string
	// launcher comes before the binary on the command line.
	launcher []string
	stdin    io.Reader
}

func newWorkspace(t *testing.T) *workspace {
	t.Helper()
	library := orttest.Runtime(t).Library()
	return &workspace{T: t, dir: t.TempDir(), env: []string{"ONNXRUNTIME_LIB=" + library, "TRAINER_RUNTIME_THREADS=1"}}
}

// in returns the same folder for a subtest.
func (w workspace) in(t *testing.T) *workspace {
	w.T = t
	return &w
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *workspace) write(name, content string) {
	w.Helper()
	w.check(os.WriteFile(w.path(name), []byte(content), 0o666))
}

func (w *workspace) read(name string) string {
	w.Helper()
	content, err := os.ReadFile(w.path(name))
	w.check(err)
	return string(content)
}

func (w *workspace) glob(pattern string) []string {
	w.Helper()
	paths, err := filepath.Glob(w.path(pattern))
	w.check(err)
	return paths
}

// arguments splits a command line at spaces. A word such as run.epochs=3 becomes a --set flag.
func arguments(line string) []string {
	var args []string
	for _, word := range strings.Fields(line) {
		if strings.Contains(word, "=") && !strings.HasPrefix(word, "-") {
			args = append(args, "--set")
		}
		args = append(args, word)
	}
	return args
}

// process is a run of the binary.
type process struct {
	w              *workspace
	command        *exec.Cmd
	stdout, stderr output
}

// output may be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (w *workspace) start(line string) *process {
	w.Helper()
	return w.launch(slices.Concat(w.launcher, []string{binary}, arguments(line)))
}

func (w *workspace) launch(args []string) *process {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	p := &process{w: w, command: exec.CommandContext(ctx, args[0], args[1:]...)}
	p.command.Dir, p.command.Env = w.dir, append(os.Environ(), w.env...)
	p.command.Stdin, p.command.Stdout, p.command.Stderr = w.stdin, &p.stdout, &p.stderr
	p.command.SysProcAttr = processAttributes()
	// A launcher passes this on to its ranks, which it could not do with a kill.
	p.command.Cancel = func() error {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			w.Errorf("%v did not end by itself", args)
		}
		return p.signal(syscall.SIGTERM)
	}
	p.command.WaitDelay = 10 * time.Second
	w.check(p.command.Start())
	w.Cleanup(func() {
		cancel()
		_ = p.command.Wait() // For a test that failed before it waited.
	})
	return p
}

// until waits for a condition that the running process brings about.
func (p *process) until(what string, condition func() bool) {
	p.w.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(p.stderr.String(), "trainer: ") {
			p.w.Fatalf("gave up waiting for %s:\n%s", what, &p.stderr)
		}
	}
}

// exitCode waits for the end.
func (p *process) exitCode() int {
	p.w.Helper()
	if err := p.command.Wait(); !errors.As(err, new(*exec.ExitError)) {
		p.w.check(err)
	}
	return p.command.ProcessState.ExitCode()
}

// ends waits for an exit code, and checks that standard error holds each phrase.
func (p *process) ends(code int, phrases ...string) *process {
	p.w.Helper()
	if got := p.exitCode(); got != code || strings.Contains(p.stderr.String(), "goroutine ") {
		p.w.Fatalf("%v: exit code %d, want %d:\n%s", p.command.Args[1:], got, code, &p.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.stderr.String(), phrase) {
			p.w.Errorf("%v does not say %q:\n%s", p.command.Args[1:], phrase, &p.stderr)
		}
	}
	return p
}

func (p *process) summary() job.Summary {
	p.w.Helper()
	var summary job.Summary
	if err := json.Unmarshal([]byte(p.stdout.String()), &summary); err != nil {
		p.w.Fatalf("standard output is not one JSON object: %v\n%s", err, &p.stdout)
	}
	return summary
}

// succeeds runs a command with --json, and checks what it says on the way.
func (w *workspace) succeeds(line string, phrases ...string) job.Summary {
	w.Helper()
	return w.start(line+" --json").ends(0, phrases...).summary()
}

func (w *workspace) fails(line string, code int, phrases ...string) {
	w.Helper()
	w.start(line).ends(code, phrases...)
}

// prints runs a command and returns its standard output.
func (w *workspace) prints(line string) string {
	w.Helper()
	return w.start(line).ends(0).stdout.String()
}

func (w *workspace) sameFiles(a, b string) {
	w.Helper()
	if w.read(a) != w.read(b) {
		w.Errorf("%s and %s differ", a, b)
	}
}
