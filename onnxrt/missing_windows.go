package onnxrt

import (
	"debug/pe"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/windows"
)

// explainDependencies names the cause when the library at path is there and did not load. Windows
// itself says only that "the specified module could not be found".
func explainDependencies(path string, failure error) error {
	processor := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	advice := "Install the latest from https://aka.ms/vc14/vc_redist." + processor + ".exe"
	if errors.Is(failure, windows.ERROR_DLL_INIT_FAILED) {
		return dependencyError{fmt.Errorf("it failed to start, as it does when the Microsoft Visual C++ runtime is too old. %s", advice)}
	}
	if !errors.Is(failure, windows.ERROR_MOD_NOT_FOUND) {
		return failure
	}
	missing := slices.DeleteFunc(imports(path), loads)
	names := strings.Join(missing, ", ")
	switch {
	case slices.ContainsFunc(missing, isVisualCpp):
		return dependencyError{fmt.Errorf("it needs the Microsoft Visual C++ runtime, and this machine lacks %s. %s", names, advice)}
	case len(missing) > 0:
		return fmt.Errorf("it needs %s, which this machine lacks", names)
	}
	return failure
}

// imports lists the libraries that a library needs, in lower case.
func imports(path string) (libraries []string) {
	file, err := pe.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, _ := file.ImportedSymbols() // With none, the system's own message stands.
	for _, symbol := range symbols {
		libraries = append(libraries, strings.ToLower(symbol[strings.LastIndex(symbol, ":")+1:]))
	}
	slices.Sort(libraries)
	return slices.Compact(libraries)
}

func loads(library string) bool {
	handle, err := windows.LoadLibrary(library)
	return err == nil && windows.FreeLibrary(handle) == nil
}

func isVisualCpp(library string) bool {
	return strings.HasPrefix(library, "msvcp") || strings.HasPrefix(library, "vcruntime")
}
