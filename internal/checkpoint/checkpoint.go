// Package checkpoint keeps training state in versioned, checksummed safetensors files that survive
// a crash or a loss of power. It knows nothing of what the tensors mean.
package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 1

// The metadata that this package adds to a file, and takes off again.
const (
	versionKey  = "onnxtrain.format_version"
	checksumKey = "onnxtrain.sha256"
)

var (
	// ErrDamaged means that a file is not a whole, unchanged checkpoint.
	ErrDamaged = errors.New("damaged checkpoint")
	// ErrTooNew means that a later release wrote the checkpoint.
	ErrTooNew = errors.New("checkpoint of a newer format")
	// ErrLocked means that someone else is writing to the folder.
	ErrLocked = errors.New("checkpoint folder in use by another run")
)

// File is a checkpoint's content.
type File = safetensors.File

// Write replaces the checkpoint at path. Once it returns nil, the file survives a loss of power.
// It is private, since a checkpoint may hold rows of the data.
func Write(path string, file File) error { return write(atomicfile.System{}, path, file) }

func write(disk atomicfile.Disk, path string, file File) error {
	return atomicfile.WriteOn(disk, path, atomicfile.Private, func(w io.Writer) error { return Encode(w, file) })
}

// Encode writes a checkpoint's bytes.
func Encode(w io.Writer, file File) error {
	for name, t := range file.Tensors {
		if t == nil {
			return fmt.Errorf("tensor %q has no value", name)
		}
	}
	sealed := File{Tensors: maps.Clone(file.Tensors), Metadata: map[string]string{}}
	maps.Copy(sealed.Metadata, file.Metadata)
	packText(sealed)
	delete(sealed.Metadata, checksumKey)
	sealed.Metadata[versionKey] = strconv.Itoa(Version)
	sealed.Metadata[checksumKey] = checksum(sealed)
	return safetensors.Write(w, sealed)
}

// Read returns what was given to [Write], or an error that matches [ErrDamaged] or [ErrTooNew], or
// the file system's error.
func Read(path string) (File, error) {
	file, err := safetensors.Read(path)
	return checked(file, path, err)
}

// Decode is [Read] for all that is left in a reader.
func Decode(r io.Reader) (File, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return File{}, fmt.Errorf("reading a checkpoint: %w", err)
	}
	file, err := safetensors.Parse(data)
	return checked(file, "the data", err)
}

func checked(file File, path string, err error) (File, error) {
	if errors.Is(err, safetensors.ErrInvalid) {
		return File{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err != nil {
		return File{}, err
	}
	if err := unseal(file, path); err != nil {
		return File{}, err
	}
	return file, cmp.Or(unpackText(file), unpackVectors(file))
}

// unseal checks the version and the checksum, and removes them from the metadata.
func unseal(file File, path string) error {
	stored, text := file.Metadata[checksumKey], file.Metadata[versionKey]
	delete(file.Metadata, checksumKey)
	version, err := strconv.ParseUint(text, 10, 64)
	switch {
	case err != nil || version == 0:
		return fmt.Errorf("%w: %s has no format version, so it may be another kind of safetensors file", ErrDamaged, path)
	case version > Version && !versionWasFlipped(file, stored):
		return fmt.Errorf("%w: %s has format version %d, and this release reads up to %d; upgrade onnxtrain", ErrTooNew, path, version, Version)
	case checksum(file) != stored:
		return fmt.Errorf("%w: %s does not match its checksum", ErrDamaged, path)
	}
	delete(file.Metadata, versionKey)
	return nil
}

// versionWasFlipped recognises a file of ours in which one flipped bit has raised the version.
// That must fall back like any other damage, and not stop an unattended run.
func versionWasFlipped(file File, stored string) bool {
	found, ours := file.Metadata[versionKey], strconv.Itoa(Version)
	if len(found) != len(ours) {
		return false
	}
	flipped := 0
	for i := range len(ours) {
		flipped += bits.OnesCount8(found[i] ^ ours[i])
	}
	file.Metadata = maps.Clone(file.Metadata)
	file.Metadata[versionKey] = ours
	return flipped == 1 && checksum(file) == stored
}

// checksum covers the content and not its layout in the file. Numbers are 64-bit little-endian,
// and lists and strings start with their length. It hashes the metadata's keys and values, and
// then each tensor's name, ONNX type code, shape and data, both in order of name.
func checksum(file File) string {
	hash := sha256.New()
	number := func(n int) { hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(n))) }
	field := func(data []byte) {
		number(len(data))
		hash.Write(data)
	}
	number(len(file.Metadata))
	for _, key := range slices.Sorted(maps.Keys(file.Metadata)) {
		field([]byte(key))
		field([]byte(file.Metadata[key]))
	}
	number(len(file.Tensors))
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		t := file.Tensors[name]
		field([]byte(name))
		number(int(t.DType()))
		number(len(t.Shape()))
		for _, dim := range t.Shape() {
			number(dim)
		}
		field(t.Bytes())
	}
	return hex.EncodeToString(hash.Sum(nil))
}
