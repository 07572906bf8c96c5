package onnxrt

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// maxFileBytes is several times the largest file in the CUDA build.
const maxFileBytes int64 = 2 << 30

// visitor is given each regular file of an archive.
type visitor func(name string, content io.Reader) error

// unpack writes the library, its providers and its licences to dir. The source is a zip, a gzipped
// tar or the library itself.
func unpack(source, dir, npmFolder string) error {
	err := walkArchive(source, func(name string, content io.Reader) error {
		target := installedName(name, npmFolder)
		if target == "" {
			return nil
		}
		return saveLimited(filepath.Join(dir, target), content)
	})
	if err != nil {
		return err
	}
	err = checkLibrary(filepath.Join(dir, libraryName(runtime.GOOS)))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it holds no ONNX Runtime library for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return err
}

// installedName returns the name that an archive's file is kept under, or "" if it is not needed.
// The name has no folder, so no archive can write outside the cache.
func installedName(name, npmFolder string) string {
	folder, base := path.Split(strings.ReplaceAll(name, `\`, "/"))
	otherPlatform := strings.Contains(folder, "/napi-") && !strings.HasSuffix(folder, "/"+npmFolder+"/")
	switch {
	case otherPlatform || strings.Contains(folder, ".dSYM/") || !filepath.IsLocal(base):
		return ""
	case isLibraryName(base, runtime.GOOS):
		return libraryName(runtime.GOOS)
	case base == "LICENSE" || base == "ThirdPartyNotices.txt":
		return base
	case strings.Contains(base, "onnxruntime_providers_") && path.Ext(base) == path.Ext(libraryName(runtime.GOOS)):
		return base
	}
	return ""
}

// walkArchive goes by content, because a download's name says little.
func walkArchive(source string, visit visitor) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	magic := make([]byte, 2)
	if _, err := file.ReadAt(magic, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch string(magic) {
	case "PK":
		return walkZip(source, visit)
	case "\x1f\x8b":
		return walkTar(file, visit)
	default:
		return visit(libraryName(runtime.GOOS), file)
	}
}

func walkZip(source string, visit visitor) error {
	archive, err := zip.OpenReader(source)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, member := range archive.File {
		if !member.Mode().IsRegular() {
			continue
		}
		content, err := member.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(visit(member.Name, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func walkTar(compressed io.Reader, visit visitor) error {
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return copyLimited(io.Discard, plain) // gzip's checksum comes last
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = visit(header.Name, archive)
		}
		if err != nil {
			return err
		}
	}
}

func saveLimited(path string, content io.Reader) error {
	return atomicfile.Write(path, func(w io.Writer) error { return copyLimited(w, content) })
}

func copyLimited(w io.Writer, r io.Reader) error {
	n, err := io.Copy(w, io.LimitReader(r, maxFileBytes+1))
	if n > maxFileBytes {
		return fmt.Errorf("a file is larger than the limit of %d GiB", maxFileBytes>>30)
	}
	return err
}
