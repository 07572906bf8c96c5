package train

import "unicode/utf8"

// Progress counts what a trainer has learned from. Refused steps and replayed examples do not count.
type Progress struct {
	Steps    int64
	Examples int64
}

// Progress returns the counts so far.
func (t *Trainer) Progress() Progress {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.ledger.Progress
}

// SetNote keeps a text of the caller's own in every later checkpoint, such as a position in the data.
func (t *Trainer) SetNote(key, value string) {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.visible.Lock()
	defer t.visible.Unlock()
	t.ledger.notes[key] = value
}

// Note returns what [Trainer.SetNote] or the restored checkpoint holds under key, or "".
func (t *Trainer) Note(key string) string {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.ledger.notes[key]
}

// ledger holds the counters and the seed, from which every random draw follows, and the caller's notes.
type ledger struct {
	Progress
	seed  uint64
	notes map[string]string
}

const notePrefix = "note/"

type ledgerFields struct {
	Steps    int64  `json:"steps"`
	Examples int64  `json:"examples"`
	Seed     uint64 `json:"seed,string"`
}

func (l *ledger) save(s *snapshot) error {
	for key, value := range l.notes {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return invalidInput("the note %q is not UTF-8 text", key)
		}
		s.Metadata[notePrefix+key] = value
	}
	return s.putFields(ledgerFields{l.Steps, l.Examples, l.seed})
}

func (l *ledger) restore(s *snapshot) (func(), error) {
	saved, err := fieldsOf[ledgerFields](s)
	return func() {
		*l = ledger{Progress{saved.Steps, saved.Examples}, saved.Seed, withPrefix(s.Metadata, notePrefix)}
	}, err
}
