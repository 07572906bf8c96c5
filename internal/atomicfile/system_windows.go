package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

// patience is how long a file that another program has open is waited for. Readers of a run's files
// and virus scanners let go well within it.
const patience = 3 * time.Second

// patiently repeats an operation that Windows refuses while a file is open elsewhere.
func patiently(operation func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := operation()
		inUse := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !inUse || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return err
	}
	return nil
}

// syncDir reports no error, because Windows promises no way to sync a folder. NTFS takes this one.
func syncDir(dir string) error {
	if folder, err := os.OpenFile(dir, os.O_WRONLY|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0); err == nil {
		_ = folder.Sync()
		return folder.Close()
	}
	return nil
}

func create(path string, mode fs.FileMode) (*os.File, error) {
	if mode == Private {
		return createPrivate(path, windows.FILE_ATTRIBUTE_NORMAL)
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
}

func scratch(dir string) (*os.File, error) {
	return createPrivate(filepath.Join(dir, scratchPrefix+rand.Text()), windows.FILE_FLAG_DELETE_ON_CLOSE)
}

// hold marks a file as in use, by a handle that ends with the process and lets the file be renamed.
func hold(path string) (release func()) {
	file, err := open(path, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE, nil, windows.OPEN_EXISTING, 0)
	if err != nil {
		return func() {}
	}
	return func() { _ = file.Close() }
}

// removeUnlessHeld asks for the file alone, which fails while any handle is open.
func removeUnlessHeld(path string) error {
	file, err := open(path, windows.GENERIC_READ|windows.DELETE, 0, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_DELETE_ON_CLOSE)
	if err != nil {
		return nil
	}
	return file.Close()
}

// open takes what os.OpenFile cannot pass on to Windows.
func open(path string, access, sharing uint32, security *windows.SecurityAttributes, creation, flags uint32) (*os.File, error) {
	var handle windows.Handle
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		handle, err = windows.CreateFile(name, access, sharing, security, creation, flags, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}
