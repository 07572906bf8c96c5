//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
	"time"
)

// hold has nothing to do, since Windows refuses to delete a file that is open.
func hold(string) (release func()) { return func() {} }

// removeUnlessHeld spares young files, whose writer may be between closing and renaming.
func removeUnlessHeld(path string) error {
	if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
		_ = os.Remove(path)
	}
	return nil
}

func keepGroup(string, fs.FileInfo) bool { return true }
