package journal

import (
	"os"
	"syscall"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// syncData does not wait for the file's new time stamp, which would take three more pages to store.
func syncData(file atomicfile.File) error {
	if plain, ok := file.(*os.File); ok {
		return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(plain.Fd())))
	}
	return file.Sync()
}
