package config

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/hub"
)

// resolvePath makes a path usable from the working folder. One in the file is relative to the
// file. One from a flag or a variable is relative to the working folder, as the shell completed
// it, unless it names a file that only the config's folder has.
func resolvePath(path, configDir string, inFile bool) string {
	if path == "" || path == "-" || hub.IsName(path) {
		return path
	}
	if !exists(filepath.Join(configDir, path)) && !exists(path) {
		path = filepath.FromSlash(strings.ReplaceAll(path, `\`, "/"))
	}
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	besideConfig := filepath.Join(configDir, path)
	if inFile || !exists(path) && isFile(besideConfig) {
		return besideConfig
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
