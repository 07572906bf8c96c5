//go:build linux || windows

package onnxrt

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// fakeLibrary is a library's header, and a tag by which a test knows it again.
func fakeLibrary(arch, tag string) string {
	if runtime.GOOS == "windows" {
		machine := map[string]uint16{"amd64": pe.IMAGE_FILE_MACHINE_AMD64, "arm64": pe.IMAGE_FILE_MACHINE_ARM64}[arch]
		data, _ := binary.Append(nil, binary.LittleEndian, pe.FileHeader{Machine: machine})
		return fmt.Sprintf("%-100s", data) + tag
	}
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1}
	header.Machine = uint16(map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch])
	data, _ := binary.Append(nil, binary.LittleEndian, header)
	return string(data) + tag
}

func library(tag string) string { return fakeLibrary(runtime.GOARCH, tag) }

func zipped(files ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		w, _ := archive.Create(files[i])
		fmt.Fprint(w, files[i+1])
	}
	archive.Close()
	return out.String()
}

func tarred(files ...string) string {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressor)
	for i := 0; i < len(files); i += 2 {
		_ = archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))})
		fmt.Fprint(archive, files[i+1])
	}
	archive.Close()
	compressor.Close()
	return out.String()
}

var (
	libraryFile  = libraryName(runtime.GOOS)
	providerFile = strings.Replace(libraryFile, ".", "_providers_shared.", 1)

	wheel = zipped("onnxruntime/LICENSE", "licence", "onnxruntime/capi/"+libraryFile+".1.31.1", library("wheel"),
		"onnxruntime/capi/"+providerFile, "shared", "onnxruntime/capi/bindings.so", "unused")
	npmPackage = tarred("package/bin/napi-v6/os/here/"+libraryFile+".1", library("npm"),
		"package/bin/napi-v6/os/elsewhere/"+libraryFile+".1", library("other"))
	release = tarred("onnxruntime/../../../LICENSE", "licence", "onnxruntime/lib/"+libraryFile+".1.31.1", library("release"))
)

// site is a machine with no package client, an empty cache and a local server that stands for PyPI and a mirror.
type site struct {
	*testing.T
	installer
	bin, cache, server string
	log                strings.Builder
}

func newSite(t *testing.T) *site {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/pypi/onnxruntime-" + pinnedVersion + "-cp312-cp312-here.whl", "/renamed":
			fmt.Fprint(w, wheel)
		case "/altered/onnxruntime-" + pinnedVersion + "-cp312-cp312-here.whl", "/release.tgz":
			fmt.Fprint(w, release)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s := &site{T: t, bin: t.TempDir(), cache: filepath.Join(t.TempDir(), "cache"), server: server.URL}
	s.installer.Log = &s.log
	s.build = build{"here", digest(wheel), server.URL + "/pypi/", "os/here", digest(npmPackage)}
	t.Setenv("PATH", s.bin)
	return s
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (s *site) write(dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		s.Fatal(err)
	}
	return path
}

// addClient installs a pip or npm that delivers the content, or fails if that is empty.
func (s *site) addClient(name, content string) {
	script, action := `#!/bin/sh
[ "$1" = --version ] && exit 0
while [ "$1" != --dest ] && [ "$1" != --pack-destination ]; do shift; done
`, `/bin/cp "%s" "$2"`
	if runtime.GOOS == "windows" {
		name, script, action = name+".cmd", `@echo off
if "%~1"=="--version" exit 0
:next
shift
if not "%~1"=="--dest" if not "%~1"=="--pack-destination" goto next
`, `copy /b "%s" "%%~2"`
	}
	if action = fmt.Sprintf(action, s.write(s.TempDir(), "package", content)); content == "" {
		action = "echo the mirror says no\nexit 1"
	}
	s.write(s.bin, name, script+action+"\n")
}

func (s *site) wantInstalled(tag string) {
	s.Helper()
	path, err := s.install(s.Context(), s.cache)
	if content, _ := os.ReadFile(path); err != nil || string(content) != library(tag) {
		s.Errorf("want the library from %s, got %q, %v", tag, content, err)
	}
}

func (s *site) wantFailure(words ...string) {
	s.Helper()
	_, err := s.install(s.Context(), s.cache)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			s.Errorf("want an error with %q, got %v", word, err)
		}
	}
}

func TestInstallPrefersPipAndKeepsOnlyWhatIsNeeded(t *testing.T) {
	s := newSite(t)
	s.addClient("pip", wheel)
	s.addClient("npm", npmPackage)
	var racers sync.WaitGroup
	for range 3 {
		racers.Go(func() { s.wantInstalled("wheel") })
	}
	racers.Wait()
	if strings.Count(s.log.String(), "Fetching") != 1 || strings.Contains(s.log.String(), "not verified") {
		t.Errorf("the log is %q", s.log.String())
	}
	entries, _ := os.ReadDir(s.cache)
	if got := fmt.Sprint(entries); got != "[- LICENSE - "+libraryFile+" - "+providerFile+"]" {
		t.Errorf("the cache holds %s", got)
	}
	s.write(s.cache, libraryFile, "damaged")
	s.wantInstalled("wheel")
}

func TestInstallGoesOnToNpmButNotAroundFailingClients(t *testing.T) {
	s := newSite(t)
	s.addClient("pip", "")
	s.wantFailure("the mirror says no", "--from")
	s.addClient("npm", npmPackage)
	s.wantInstalled("npm")
}

func TestInstallRefusesAWrongChecksum(t *testing.T) {
	s := newSite(t)
	s.addClient("pip", release)
	s.wantFailure("SHA-256", digest(wheel))
	s.From = s.write(t.TempDir(), "onnxruntime-node-"+pinnedVersion+".tgz", release)
	s.wantFailure("SHA-256", digest(npmPackage))
	s.From, s.SHA256 = s.server+"/release.tgz", "00"
	s.wantFailure("SHA-256", digest(release))
	if entries, _ := os.ReadDir(s.cache); len(entries) > 0 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestInstallWithNoClientDownloadsThePinnedWheel(t *testing.T) {
	s := newSite(t)
	s.write(s.bin, "python3", "#!/bin/sh\nexit 1") // a Python without pip
	s.build.wheelFolder = s.server + "/altered/"
	s.wantFailure("SHA-256", digest(wheel))
	s.build.wheelFolder = s.server + "/pypi/"
	s.wantInstalled("wheel")
}

func TestInstallRefusesADownloadThatNoChecksumCovers(t *testing.T) {
	s := newSite(t)
	s.From = s.server + "/renamed"
	s.wantInstalled("wheel")
	s.From = s.server + "/release.tgz"
	s.wantFailure("no checksum is pinned for release.tgz", "--sha256")
	s.From = ""
	s.wantInstalled("wheel")
}

func TestInstallTakesTheUsersOwnFileAndSaysThatItIsUnverified(t *testing.T) {
	s := newSite(t)
	s.From = s.write(t.TempDir(), "release.tgz", release)
	s.wantInstalled("release")
	if !strings.Contains(s.log.String(), "not verified") || !strings.Contains(s.log.String(), digest(release)) {
		t.Errorf("the log is %q", s.log.String())
	}
	if _, err := os.Stat(filepath.Join(s.cache, "LICENSE")); err != nil {
		t.Errorf("a path with .. was not confined to the cache: %v", err)
	}
}

func TestInstallFrom(t *testing.T) {
	s := newSite(t)
	for tag, content := range map[string]string{"wheel": wheel, "npm": npmPackage, "bare": library("bare")} {
		s.From = s.write(t.TempDir(), "file", content)
		s.wantInstalled(tag)
	}
	s.From, s.SHA256 = s.server+"/release.tgz?signature=secret", strings.ToUpper(digest(release))
	s.wantInstalled("release")
	s.SHA256 = ""

	otherArch := map[bool]string{true: "arm64", false: "amd64"}[runtime.GOARCH == "amd64"]
	for want, content := range map[string]string{
		"not a shared library":   "<html>",
		"holds no ONNX Runtime":  zipped("libonnxruntime.dylib", "for macOS"),
		"built for " + otherArch: fakeLibrary(otherArch, ""),
		"unexpected EOF":         release[:len(release)-4],
	} {
		s.From = s.write(t.TempDir(), "file", content)
		s.wantFailure(want)
	}
	s.From = s.server + "/release.absent?signature=secret"
	if _, err := s.install(t.Context(), s.cache); err == nil || !strings.HasSuffix(err.Error(), ".absent failed: 404 Not Found") {
		t.Errorf("got %v", err)
	}
	s.From = "absent.whl"
	if _, err := s.install(t.Context(), s.cache); !errors.Is(err, os.ErrNotExist) || strings.Contains(s.log.String(), "secret") {
		t.Errorf("got %v, and the log is %q", err, s.log.String())
	}
	s.From = ""
	s.wantInstalled("release") // no failure has touched it
}
