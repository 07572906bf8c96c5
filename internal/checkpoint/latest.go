package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// namePattern takes a serial number and a step. The serial number alone orders the files, so the
// last one written is the latest even if the run went back to an earlier step.
const namePattern = "checkpoint-%08d-step-%d.ckpt"

// Listed is a checkpoint as its name describes it.
type Listed struct {
	Path         string
	Serial, Step int64
}

// List returns the folder's checkpoints, newest first.
func List(dir string) ([]Listed, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []Listed
	for _, entry := range entries {
		var serial, step int64
		_, err := fmt.Sscanf(entry.Name(), "checkpoint-%d-step-%d.ckpt", &serial, &step)
		if err == nil && entry.Name() == fmt.Sprintf(namePattern, serial, step) {
			files = append(files, Listed{filepath.Join(dir, entry.Name()), serial, step})
		}
	}
	slices.SortStableFunc(files, func(a, b Listed) int { return cmp.Compare(b.Serial, a.Serial) })
	return files, nil
}

// Latest reads the newest good checkpoint in dir, and says what was wrong with any newer ones. The
// path is empty if there are none at all. It needs no lock, and may run beside a writer.
//
// It fails if every checkpoint is damaged, or on meeting one that is too new or not permitted:
// falling back from those would throw away good work.
func Latest(dir string) (file File, path string, damaged []error, err error) {
	files, err := List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, "", nil, nil
	}
	if err != nil {
		return File{}, "", nil, err
	}
	for _, candidate := range files {
		file, err := Read(candidate.Path)
		switch {
		case err == nil:
			return file, candidate.Path, damaged, nil
		case errors.Is(err, ErrTooNew) || errors.Is(err, fs.ErrPermission):
			return File{}, "", damaged, err
		case errors.Is(err, fs.ErrNotExist) && !exists(candidate.Path):
			return Latest(dir) // a writer has rotated it away, so there is a newer one
		case !errors.Is(err, ErrDamaged):
			err = fmt.Errorf("%w: %w", ErrDamaged, err) // such as a bad block
		}
		damaged = append(damaged, err)
	}
	if len(damaged) > 0 {
		return File{}, "", damaged, fmt.Errorf("no checkpoint in %s can be used:\n%w", dir, errors.Join(damaged...))
	}
	return File{}, "", nil, nil
}

// exists tells a deleted file from a link to nowhere.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
