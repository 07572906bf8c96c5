package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const temporaryPrefix, scratchPrefix = ".partial-", ".data-"

// temporaryName is strict, because Write also works in folders that hold the user's own files.
var temporaryName = regexp.MustCompile(`^\.partial-[A-Z2-7]{26,}$`)

// createTemporary makes a file in dir that no other writer takes for a leftover, until release.
func createTemporary(disk Disk, dir string, mode fs.FileMode) (path string, file File, release func(), err error) {
	for {
		path = filepath.Join(dir, temporaryPrefix+rand.Text())
		if file, err = disk.Create(path, mode); err != nil {
			return "", nil, nil, err
		}
		release = hold(path)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, file, release, nil
		}
		// Another writer swept it away just before it was held.
		release()
		_ = file.Close()
	}
}

// Scratch makes a file in dir that only its owner can read. It goes when it is closed or the process
// ends, so a killed run leaves nothing behind.
func Scratch(dir string) (*os.File, error) { return scratch(dir) }

// RemoveLeftovers deletes the temporary files that killed writers left in a folder of our own.
// Those of living writers stay.
func RemoveLeftovers(dir string) error {
	return sweep(dir, func(name string) bool { return strings.HasPrefix(name, temporaryPrefix) })
}

func sweep(dir string, isTemporary func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && isTemporary(entry.Name()) {
			if failure := removeUnlessHeld(filepath.Join(dir, entry.Name())); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
