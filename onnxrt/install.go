package onnxrt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// InstallConfig says where [Install] gets the library. The zero value asks the user's package client.
type InstallConfig struct {
	// From is a file or an http(s) address that holds a wheel, the npm package, a release archive
	// or the bare library. It replaces whatever is installed.
	From string
	// SHA256, if set, is the checksum in hexadecimal that the fetched file must have. An address in
	// From needs it, unless it holds the wheel or the npm package whose checksum is pinned.
	SHA256 string
	// Log receives a few lines of progress. It may be nil.
	Log io.Writer
}

// Install puts ONNX Runtime and its licence in the user's cache folder, where [Open] finds it, and
// returns the library's path. It does nothing if the library is there and From is empty.
//
// It fetches Microsoft's build with pip, or else npm, so their mirror settings apply. With neither
// client it downloads the same wheel from PyPI. Whatever it downloads must match a pinned SHA-256 or
// the one in config. Several processes may call it at once.
func Install(ctx context.Context, config InstallConfig) (path string, err error) {
	dir, err := cacheDir()
	if err == nil {
		path, err = installer{config, builds[runtime.GOOS+"/"+runtime.GOARCH]}.install(ctx, dir)
	}
	if err != nil {
		return "", fmt.Errorf("onnxrt: installing ONNX Runtime: %w", err)
	}
	return path, nil
}

type installer struct {
	InstallConfig
	build build
}

func (in installer) install(ctx context.Context, dir string) (string, error) {
	library := filepath.Join(dir, libraryName(runtime.GOOS))
	installed := func() bool { return in.From == "" && checkLibrary(library) == nil }
	if installed() {
		return library, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("waiting for another installation: %w", err)
	}
	defer lock.Close()
	if installed() {
		return library, nil
	}

	// A fixed name lets this installation clear what a killed one left.
	work := dir + ".partial"
	if err := emptyFolder(work); err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := in.fetchAndUnpack(ctx, work, dir); err != nil {
		return "", err
	}
	in.logf("Installed %s", library)
	return library, nil
}

func (in installer) fetchAndUnpack(ctx context.Context, work, dir string) error {
	file, err := in.fetch(ctx, work)
	if err != nil {
		return err
	}
	if err := in.verify(file); err != nil {
		return err
	}
	staged := filepath.Join(work, "unpacked")
	if err := emptyFolder(staged); err != nil {
		return err
	}
	if err := unpack(file.path, staged, in.build.npmFolder); err != nil {
		return fmt.Errorf("%s: %w", file.name, err)
	}
	return publish(staged, dir)
}

func (in installer) verify(file fetched) error {
	source, err := os.Open(file.path)
	if err != nil {
		return err
	}
	defer source.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, source); err != nil {
		return err
	}
	got := hex.EncodeToString(hash.Sum(nil))
	want := cmp.Or(strings.ToLower(in.SHA256), file.sha256, in.build.pinnedSHA256(file.name))
	switch {
	case want != "" && got != want:
		return fmt.Errorf("%s has the SHA-256 %s, not %s: it is damaged or is another build, and was not installed", file.name, got, want)
	case want != "" || got == in.build.wheelSHA256 || got == in.build.npmSHA256:
		return nil
	case !file.local:
		return fmt.Errorf("no checksum is pinned for %s, so it was not installed: give the SHA-256 that its publisher states, "+
			"with --sha256 (in Go, InstallConfig.SHA256)", file.name)
	}
	in.logf("No checksum is pinned for %s, so it is not verified. Its SHA-256 is %s", file.name, got)
	return nil
}

// publish moves the library last, so that it is never found without the files that go with it.
func publish(staged, dir string) error {
	entries, err := os.ReadDir(staged)
	if err != nil {
		return err
	}
	move := func(name string) error {
		return atomicfile.System{}.Rename(filepath.Join(staged, name), filepath.Join(dir, name))
	}
	library := libraryName(runtime.GOOS)
	for _, entry := range entries {
		if entry.Name() == library {
			continue
		}
		if err := move(entry.Name()); err != nil {
			return err
		}
	}
	return move(library)
}

func emptyFolder(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o755)
}

func (in installer) logf(format string, args ...any) {
	if in.Log != nil {
		fmt.Fprintf(in.Log, format+"\n", args...)
	}
}
