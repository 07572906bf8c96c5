package onnxrt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/native"
)

const libraryVariable = "ONNXRUNTIME_LIB"

// loading guards onnxruntime_go's global state.
var loading sync.Mutex

// dependencyError says that the system lacks what every build of the library needs, so that
// installing another would not help.
type dependencyError struct{ error }

// findLibrary returns the process's library, loading it if need be. A library that the user names
// is the only one tried.
func findLibrary(named string) (*native.Library, error) {
	loading.Lock()
	defer loading.Unlock()
	library, err := native.Loaded()
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	case library != nil && named != "" && !sameFile(resolve(named), library.Path):
		return nil, fmt.Errorf("%w: cannot load %s, because this process already uses %s", ErrUnavailable, named, library.Path)
	case library != nil:
		return library, nil
	case named != "":
		return loadNamed(named, "the configured library")
	case os.Getenv(libraryVariable) != "":
		return loadNamed(os.Getenv(libraryVariable), libraryVariable)
	}
	return search()
}

func loadNamed(path, origin string) (*native.Library, error) {
	library, err := load(resolve(path))
	if errors.As(err, new(dependencyError)) {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s, %s: %w\nName ONNX Runtime 1.24 or later, or name nothing and run `trainer runtime install`",
			ErrUnavailable, origin, path, err)
	}
	return library, nil
}

func search() (*native.Library, error) {
	tried := []string{libraryVariable + ": not set"}
	paths := systemPaths()
	if dir, err := cacheDir(); err != nil {
		tried = append(tried, "the cache folder: "+err.Error())
	} else {
		paths = append([]string{filepath.Join(dir, libraryName(runtime.GOOS))}, paths...)
	}
	for _, path := range paths {
		library, err := load(path)
		if err == nil {
			return library, nil
		}
		if errors.As(err, new(dependencyError)) {
			return nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, path, err)
		}
		tried = append(tried, path+": "+err.Error())
	}
	return nil, fmt.Errorf("%w. Tried:\n  %s\nRun `trainer runtime install` (in Go, onnxrt.Install), or set %s to ONNX Runtime 1.24 or later",
		ErrNotInstalled, strings.Join(tried, "\n  "), libraryVariable)
}

// load takes a path, or a bare name for the system's loader to look up.
func load(path string) (*native.Library, error) {
	if filepath.IsAbs(path) {
		if err := checkLibrary(path); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("no such file")
		} else if err != nil {
			return nil, err
		}
	}
	library, err := native.Load(path)
	if err != nil {
		return nil, explainDependencies(path, err)
	}
	return library, nil
}

// resolve turns what a user names into the path of a file. A bare name that is not in the working
// folder is left to the system's loader.
func resolve(named string) string {
	info, err := os.Stat(named)
	if err != nil && filepath.Base(named) == named {
		return named
	}
	path, _ := filepath.Abs(named) // on failure it is empty, and loading it says so
	if err != nil || !info.IsDir() {
		return path
	}
	for _, dir := range []string{path, filepath.Join(path, "lib")} {
		entries, _ := os.ReadDir(dir) // what cannot be listed holds no library
		for _, entry := range entries {
			if isLibraryName(entry.Name(), runtime.GOOS) {
				return filepath.Join(dir, entry.Name())
			}
		}
	}
	return filepath.Join(path, libraryName(runtime.GOOS))
}

// systemPaths lists where a library is looked for after the cache. A release keeps it with the program.
func systemPaths() []string {
	name := libraryName(runtime.GOOS)
	var paths []string
	if program, err := os.Executable(); err == nil {
		dir := filepath.Dir(program)
		paths = append(paths, filepath.Join(dir, name), filepath.Join(dir, "lib", name))
	}
	switch runtime.GOOS {
	case "windows": // its loader would look up a bare name in the working folder too
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		return paths
	case "darwin": // likewise
		return append(paths, "/opt/homebrew/lib/"+name, "/usr/local/lib/"+name)
	default:
		return append(paths, name+".1", name, "/usr/local/lib/"+name)
	}
}

// cacheDir is named for the version, so that a release that pins a newer one fetches it.
func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "onnxtrain", "onnxruntime-"+pinnedVersion+"-"+runtime.GOOS+"-"+runtime.GOARCH), nil
}

func sameFile(named, loaded string) bool {
	if !filepath.IsAbs(named) {
		return named == filepath.Base(loaded)
	}
	a, errA := os.Stat(named)
	b, errB := os.Stat(loaded)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
