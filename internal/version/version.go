// Package version names the onnxtrain that a program was built with.
package version

import "runtime/debug"

// release is set by the linker in a release build.
var release string

// String returns the release's name, or else this module's version in whatever program links it.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/onnxtrain/onnxtrain" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
