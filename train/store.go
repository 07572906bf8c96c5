package train

import "github.com/onnxtrain/onnxtrain/internal/checkpoint"

// Store is a folder of a trainer's last few checkpoints. It is safe for concurrent use.
type Store struct {
	// Pack compresses the optimizer's state, without loss. It writes about half as much for a Kalman
	// filter, and takes longer. Set it before the first Save.
	Pack bool

	path string
	dir  *checkpoint.Dir
}

// Restored says what [Store.Restore] found.
type Restored struct {
	// Path is the checkpoint that was restored. It is empty if the store has none yet.
	Path string
	// Damaged explains each newer checkpoint that was passed over. Log these: each is lost work.
	Damaged []error
}

// OpenStore creates the folder if need be and locks it, or fails with [ErrLocked]. The operating
// system drops the lock if the process dies. The store keeps the newest keep checkpoints, and needs
// at least 2 to fall back from a damaged one.
func OpenStore(dir string, keep int) (*Store, error) {
	opened, err := checkpoint.OpenDir(dir, keep)
	if err != nil {
		return nil, err
	}
	return &Store{path: dir, dir: opened}, nil
}

// Save writes a checkpoint as [Trainer.Save] does, then removes the old ones.
func (s *Store) Save(t *Trainer) (path string, err error) {
	err = t.save(func(file checkpoint.File) error {
		if s.Pack {
			if err := checkpoint.Pack(file, optimizerPrefix, t.updater.guesses()); err != nil {
				return err
			}
		}
		path, err = s.dir.Write(t.ledger.Steps, file)
		return err
	})
	return path, err
}

// Restore loads the newest checkpoint that is whole. An empty store is no error, but one in which
// every checkpoint is damaged is.
func (s *Store) Restore(t *Trainer) (Restored, error) {
	latest, damaged, err := LatestCheckpoint(s.path)
	if latest == nil {
		return Restored{Damaged: damaged}, err
	}
	if err := t.Load(latest); err != nil {
		return Restored{Damaged: damaged}, err
	}
	return Restored{Path: latest.Path, Damaged: damaged}, nil
}

// Close releases the lock.
func (s *Store) Close() error { return s.dir.Close() }
