package onnxrt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const offlineAdvice = "on a machine with no network, copy a wheel or release archive to it and run `trainer runtime install --from FILE`"

// fetched is a package on disk.
type fetched struct {
	path   string
	name   string // as published
	sha256 string // what its source must have delivered, if that is known
	local  bool   // the user's own file, which did not cross the network here
}

// client is a package manager that can save a package in a folder without running any of it.
type client struct {
	name     string
	commands [][]string // the ways in which it may be installed
	args     []string
	sha256   string
}

func (b build) clients(dir string) []client {
	return []client{{
		name:     "pip",
		commands: [][]string{{"python3", "-m", "pip"}, {"pip3"}, {"pip"}, {"python", "-m", "pip"}},
		args: []string{
			"download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:",
			"--python-version", wheelPython, "--implementation", "cp", "--platform", b.wheelPlatform,
			"--dest", dir, "onnxruntime==" + pinnedVersion,
		},
		sha256: b.wheelSHA256,
	}, {
		name:     "npm",
		commands: [][]string{{"npm"}},
		args:     []string{"pack", "--loglevel=error", "--ignore-scripts", "--pack-destination", dir, "onnxruntime-node@" + pinnedVersion},
		sha256:   b.npmSHA256,
	}}
}

func (in installer) fetch(ctx context.Context, work string) (fetched, error) {
	switch {
	case strings.HasPrefix(in.From, "http://") || strings.HasPrefix(in.From, "https://"):
		return in.download(ctx, in.From, work)
	case in.From != "":
		file := strings.TrimPrefix(in.From, "file://")
		return fetched{path: file, name: filepath.Base(file), local: true}, nil
	case in.build == build{}:
		return fetched{}, fmt.Errorf("there is no official build of version %s for %s/%s: build 1.24 or later yourself, and set %s to it",
			pinnedVersion, runtime.GOOS, runtime.GOARCH, libraryVariable)
	}
	file, err := in.fetchOfficial(ctx, work)
	if ctx.Err() != nil {
		return fetched{}, ctx.Err()
	}
	if err != nil {
		return fetched{}, fmt.Errorf("%w\n%s", err, offlineAdvice)
	}
	return file, nil
}

// fetchOfficial goes to PyPI itself only if there is no client. A client that fails may be
// enforcing its owner's policy.
func (in installer) fetchOfficial(ctx context.Context, work string) (fetched, error) {
	dir := filepath.Join(work, "package")
	var failures error
	for _, client := range in.build.clients(dir) {
		i := slices.IndexFunc(client.commands, func(command []string) bool { return execute(ctx, command, "--version") == nil })
		if i < 0 {
			continue
		}
		in.logf("Fetching ONNX Runtime %s with %s", pinnedVersion, client.name)
		file, err := client.save(ctx, client.commands[i], dir)
		if err == nil {
			return file, nil
		}
		failures = errors.Join(failures, fmt.Errorf("%s failed: %w", client.name, err))
	}
	if failures != nil {
		return fetched{}, failures
	}
	file, err := in.download(ctx, in.build.wheelFolder+in.build.wheelName(), work)
	if err != nil {
		return fetched{}, fmt.Errorf("there is neither pip nor npm, and %w", err)
	}
	return file, nil
}

func (c client) save(ctx context.Context, command []string, dir string) (fetched, error) {
	if err := emptyFolder(dir); err != nil {
		return fetched{}, err
	}
	if err := execute(ctx, command, c.args...); err != nil {
		return fetched{}, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fetched{}, err
	}
	if len(entries) != 1 {
		return fetched{}, fmt.Errorf("it saved %d files, not one", len(entries))
	}
	name := entries[0].Name()
	return fetched{path: filepath.Join(dir, name), name: name, sha256: c.sha256}, nil
}

func execute(ctx context.Context, command []string, args ...string) error {
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
	cmd.WaitDelay = time.Second // a wrapper script's children may outlive it
	output, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return fmt.Errorf("%w: %s", err, strings.Join(lines[max(len(lines)-3, 0):], "\n"))
}

func (in installer) download(ctx context.Context, address string, work string) (fetched, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return fetched{}, err
	}
	// A mirror's address may carry a password or a signature.
	shown := url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}
	in.logf("Downloading %s", &shown)
	file := fetched{path: filepath.Join(work, "download"), name: path.Base(shown.Path)}
	err = saveResponse(file.path, request)
	if inner := (*url.Error)(nil); errors.As(err, &inner) {
		err = inner.Err
	}
	if err != nil {
		return fetched{}, fmt.Errorf("downloading %s failed: %w", &shown, err)
	}
	return file, nil
}

func saveResponse(path string, request *http.Request) error {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return saveLimited(path, response.Body)
}
