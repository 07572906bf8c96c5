package onnxrt

import (
	"debug/elf"
	"debug/macho"
	"debug/pe"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

func libraryName(goos string) string {
	switch goos {
	case "windows":
		return "onnxruntime.dll"
	case "darwin":
		return "libonnxruntime.dylib"
	default:
		return "libonnxruntime.so"
	}
}

// isLibraryName accepts the library's name with or without a version in it.
func isLibraryName(name, goos string) bool {
	parts := strings.Split(name, ".")
	plain := parts[0]
	for _, part := range parts[1:] {
		if strings.Trim(part, "0123456789") != "" {
			plain += "." + part
		}
	}
	return plain == libraryName(goos)
}

var errNotLibrary = errors.New("not a shared library for " + runtime.GOOS)

// checkLibrary reports whether the file is a whole shared library for this machine. The system's
// loader is vague about another processor, and crashes on a file that was cut short.
func checkLibrary(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	read := readELF
	switch runtime.GOOS {
	case "darwin":
		read = readMachO
	case "windows":
		read = readPE
	}
	header, err := read(file)
	switch {
	case err != nil:
		return fmt.Errorf("%w, or cut short", errNotLibrary)
	case header.arch != "" && header.arch != runtime.GOARCH:
		return fmt.Errorf("built for %s, and this machine is %s", header.arch, runtime.GOARCH)
	case header.end > uint64(info.Size()):
		return fmt.Errorf("cut short: it has %d of at least %d bytes", info.Size(), header.end)
	}
	return nil
}

type libraryHeader struct {
	arch string // as in GOARCH; empty for the processors that Microsoft does not build for
	end  uint64 // where the last part that is loaded ends
}

func readELF(file *os.File) (libraryHeader, error) {
	parsed, err := elf.NewFile(file)
	if err != nil {
		return libraryHeader{}, err
	}
	header := libraryHeader{arch: map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[parsed.Machine]}
	for _, segment := range parsed.Progs {
		header.end = max(header.end, segment.Off+segment.Filesz)
	}
	return header, nil
}

func readMachO(file *os.File) (libraryHeader, error) {
	if _, err := macho.NewFatFile(file); err == nil {
		return libraryHeader{}, nil // a fat file holds several processors' code
	}
	parsed, err := macho.NewFile(file)
	if err != nil {
		return libraryHeader{}, err
	}
	header := libraryHeader{arch: map[macho.Cpu]string{macho.CpuAmd64: "amd64", macho.CpuArm64: "arm64"}[parsed.Cpu]}
	for _, command := range parsed.Loads {
		if segment, ok := command.(*macho.Segment); ok {
			header.end = max(header.end, segment.Offset+segment.Filesz)
		}
	}
	return header, nil
}

func readPE(file *os.File) (libraryHeader, error) {
	parsed, err := pe.NewFile(file)
	if err != nil {
		return libraryHeader{}, err
	}
	machines := map[uint16]string{pe.IMAGE_FILE_MACHINE_AMD64: "amd64", pe.IMAGE_FILE_MACHINE_ARM64: "arm64"}
	header := libraryHeader{arch: machines[parsed.Machine]}
	for _, section := range parsed.Sections {
		header.end = max(header.end, uint64(section.Offset)+uint64(section.Size))
	}
	return header, nil
}
