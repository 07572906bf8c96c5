package fit

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/journal"
)

// maxWaitingBytes bounds the memory of the rows that wait for their labels.
const maxWaitingBytes = 256 << 20

var (
	// ErrUnknownID means that no row waits under a label's id. It may have expired.
	ErrUnknownID = errors.New("no row waits for a label under this id")
	// ErrRepeatedID means that the row of this id has had its label already.
	ErrRepeatedID = errors.New("this id has been labelled already")
)

// IDCounts says what became of the ids that a learner was given.
type IDCounts struct {
	// Expired counts the rows that waited too long, or made room for newer ones.
	Expired int64 `json:"expired_rows"`
	// UnknownIDs counts the labels that found no row, and RepeatedIDs the rows and labels whose id had come before.
	UnknownIDs  int64 `json:"unknown_ids"`
	RepeatedIDs int64 `json:"repeated_ids"`
}

// desk keeps the rows that wait for their labels, and writes every entry to the journal before it
// takes effect. It has a lock of its own, so that a prediction need not wait for learning.
type desk struct {
	mu sync.Mutex
	// journal is nil without a folder.
	journal *journal.Writer
	// behind says that the learner holds changes that are in neither the journal nor a checkpoint.
	// Entries could not be replayed after that gap, so none is written until the next checkpoint.
	behind bool
	// journalled counts the bytes of the entries since the last checkpoint.
	journalled atomic.Int64

	maxRows int
	maxWait int64
	// queue holds the waiting rows, oldest first, and waiting finds them by id.
	queue   list.List
	waiting map[string]*list.Element
	bytes   int
	// learned has the hashes of the latest ids that were labelled, and learnedOrder lists them oldest first.
	learned      map[uint64]bool
	learnedOrder []uint64
	counts       IDCounts
}

func newDesk(config Stream) *desk {
	return &desk{
		maxRows: config.MaxWaiting, maxWait: int64(config.MaxWait.Seconds()), behind: true,
		waiting: map[string]*list.Element{}, learned: map[uint64]bool{},
	}
}

func hashID(id string) uint64 {
	sum := sha256.Sum256([]byte(id))
	return binary.LittleEndian.Uint64(sum[:])
}

// find returns the row that waits under an id, or nil.
func (d *desk) find(id string) *entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	if element := d.waiting[id]; element != nil {
		return element.Value.(*entry)
	}
	return nil
}

// commit checks an entry's id, journals the entry, and updates the waiting rows. For a label it
// returns the row that waited. If it fails, the entry has had no effect.
func (d *desk) commit(e *entry) (labelled *entry, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.ID == "" && e.Kind != labelEntry {
		return nil, d.record(e)
	}
	if e.At == 0 {
		e.At = time.Now().Unix()
	}
	d.expire(e.At)
	element, hash := d.waiting[e.ID], hashID(e.ID)
	switch {
	case d.learned[hash] || element != nil && e.Kind != labelEntry:
		d.counts.RepeatedIDs++
		return nil, fmt.Errorf("id %s: %w", fault.Quote(e.ID), ErrRepeatedID)
	case e.Kind == labelEntry && (element == nil || e.Batch == nil):
		d.counts.UnknownIDs++
		return nil, fmt.Errorf("id %s: %w", fault.Quote(e.ID), ErrUnknownID)
	}
	if err := d.record(e); err != nil {
		return nil, err
	}
	if e.Kind == answerEntry {
		d.hold(e)
		return nil, nil
	}
	if d.markLearned(hash); element != nil {
		labelled = d.release(element)
	}
	return labelled, nil
}

// errNotJournalled marks an entry for which the disk had no room.
var errNotJournalled = errors.New("the journal cannot be written")

func (d *desk) record(e *entry) error {
	if d.behind || d.journal == nil {
		return nil
	}
	if err := d.append(e); err != nil {
		return fmt.Errorf("%w: %w", errNotJournalled, err)
	}
	return nil
}

func (d *desk) append(e *entry) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	d.journalled.Add(int64(len(text)))
	return d.journal.Append(text)
}

func (d *desk) hold(e *entry) {
	d.waiting[e.ID], d.bytes = d.queue.PushBack(e), d.bytes+e.bytes()
	d.expire(e.At)
}

func (d *desk) release(element *list.Element) *entry {
	e := d.queue.Remove(element).(*entry)
	delete(d.waiting, e.ID)
	d.bytes -= e.bytes()
	return e
}

// expire drops the oldest rows while they are too old or too many.
func (d *desk) expire(now int64) {
	for oldest := d.queue.Front(); oldest != nil; oldest = d.queue.Front() {
		if d.queue.Len() <= d.maxRows && d.bytes <= maxWaitingBytes && now-oldest.Value.(*entry).At <= d.maxWait {
			return
		}
		d.release(oldest)
		d.counts.Expired++
	}
}

func (d *desk) markLearned(hash uint64) {
	d.learned[hash], d.learnedOrder = true, append(d.learnedOrder, hash)
	if len(d.learnedOrder) > d.maxRows {
		delete(d.learned, d.learnedOrder[0])
		d.learnedOrder = d.learnedOrder[1:]
	}
}

// forget lets an id come again, after the trainer has refused its row.
func (d *desk) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.learnedOrder) - 1; last >= 0 && d.learnedOrder[last] == hashID(id) {
		delete(d.learned, d.learnedOrder[last])
		d.learnedOrder = d.learnedOrder[:last]
	}
}

func (d *desk) status() (counts IDCounts, waiting int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts, d.queue.Len()
}

// fallBehind notes a change that the journal does not have.
func (d *desk) fallBehind() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.behind = true
}

// isBehind reports whether only a checkpoint can make the learner's state last.
func (d *desk) isBehind() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.behind
}

// sync puts the journal on disk, while predictions go on adding to it. If that fails, the desk falls behind.
func (d *desk) sync() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.journal != nil && !d.behind {
		err = d.journal.SyncUnlocked(&d.mu)
		d.behind = d.behind || err != nil
	}
	return err
}

// nextSegment starts the journal of a new checkpoint with all that the desk holds, and the
// withheld labels. It returns the segment's number and about how many bytes it took.
func (d *desk) nextSegment(withheld []*entry) (segment int64, bytes int, counts IDCounts, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	segment = d.journal.Next()
	add := func(kind entryKind, e entry) {
		if e.Kind = kind; err == nil {
			bytes, err = bytes+e.bytes()+20*len(e.Learned), d.append(&e)
		}
	}
	if len(d.learnedOrder) > 0 {
		add(learnedEntry, entry{Learned: d.learnedOrder})
	}
	for element := d.queue.Front(); element != nil; element = element.Next() {
		add(waitingEntry, *element.Value.(*entry))
	}
	for _, e := range withheld {
		add(withheldEntry, *e)
	}
	err = errors.Join(err, d.journal.Sync())
	d.behind = err != nil
	d.journalled.Store(0)
	return segment, bytes, d.counts, err
}

// restore takes back an entry that nextSegment wrote.
func (d *desk) restore(e *entry) {
	if e.Kind == waitingEntry {
		d.hold(e)
	}
	for _, hash := range e.Learned {
		d.markLearned(hash)
	}
}

// withJournal runs work on the journal, if there is one.
func (d *desk) withJournal(work func(*journal.Writer) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.journal == nil {
		return nil
	}
	return work(d.journal)
}

// isUnopened reports whether the run has no journal yet.
func (d *desk) isUnopened() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.journal == nil
}
