package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/journal"
)

// Without a [Checkpoints.Interval], a learner's checkpoints are as rare as these allow.
const (
	// flashBytesPerSecond is 47 GB a year, which leaves room for a page of the journal each second.
	flashBytesPerSecond = 1500
	// maxRework is the most learning that a restart has to repeat. It leaves the rest of a minute for loading.
	maxRework = 50 * time.Second
	// minJournalBytes is the size from which a journal that outgrows its checkpoint gets a new one.
	minJournalBytes = 4 << 20
)

// syncInterval is the longest that a row which nobody waits for stays only in the system's cache.
// Each sync writes at least a page, so a sync each second would wear the flash more than the checkpoints do.
const syncInterval = 30 * time.Second

// tendInterval is how often a keeper looks at the time while something is unsaved.
const tendInterval = time.Second

// keeper makes a learner's state last: it decides when a checkpoint is due, and writes it.
// The learner's lock guards it.
type keeper struct {
	stream *stream
	// archive is nil without a folder.
	archive *archive
	// wake calls tend under the learner's lock.
	wake func()
	// timer runs while something is unsaved.
	timer    *time.Timer
	syncedAt time.Time
	// answers is where a call of Follow writes. It is nil at other times.
	answers Answers

	// changed says that the last checkpoint lacks something, since changedAt. Repeating that takes rework.
	changed   bool
	changedAt time.Time
	rework    time.Duration
	// bytes is the size of the last checkpoint, and retryAt the earliest time for another after one has failed.
	bytes   int64
	retryAt time.Time
	// rereadable says that the rows come from a file, which serves in place of the journal.
	rereadable bool
}

// resume opens the journal of a continued run, which has repeated some entries. They follow the
// checkpoint only while the settings are the same.
func (k *keeper) resume(earlier *stored, replayed int, rework time.Duration) error {
	s := k.stream
	if replayed > 0 {
		k.changed, k.changedAt, k.rework = true, time.Now(), rework
	}
	if info, err := os.Stat(earlier.checkpoint.Path); err == nil {
		k.bytes = info.Size()
	}
	s.desk.behind = len(s.Journals) == 0 || s.run.config.AllowChanges || s.run.header.Guarded != earlier.Guarded
	return k.begin()
}

// noteChange records work that a restart would have to repeat, and saves if that is due.
func (k *keeper) noteChange(work time.Duration) {
	if !k.changed {
		k.changed, k.changedAt = true, time.Now()
	}
	if k.rework += work; k.archive == nil {
		return
	}
	if k.due() {
		k.stream.run.warn(k.save())
	}
	if k.timer == nil && k.changed {
		k.timer = time.AfterFunc(k.pause(), k.wake)
	}
}

func (k *keeper) pause() time.Duration {
	if interval := k.archive.policy.Interval; interval > 0 {
		return min(interval, tendInterval)
	}
	return tendInterval
}

// tend syncs the journal and saves on time, also for a learner whose rows have stopped coming.
func (k *keeper) tend() {
	if k.timer != nil { // A prediction may have called, and two timers would each start another.
		k.timer.Stop()
	}
	if k.timer = nil; !k.changed {
		return
	}
	if time.Since(k.syncedAt) >= syncInterval {
		k.syncedAt = time.Now()
		k.stream.run.warn(k.stream.desk.sync())
	}
	k.noteChange(0)
}

func (k *keeper) due() bool {
	s, policy := k.stream, k.archive.policy
	switch {
	case s.refused > 0 || !s.holdsWork() || time.Now().Before(k.retryAt):
		return false
	case k.archive.dueBySteps(s.steps), !k.rereadable && s.desk.isBehind():
		return true
	case policy.Interval == 0:
		spare := max(defaultInterval, time.Duration(k.bytes/flashBytesPerSecond)*time.Second)
		return k.rework >= maxRework || s.desk.journalled.Load() >= max(k.bytes, minJournalBytes) || time.Since(k.changedAt) >= spare
	}
	return policy.Interval > 0 && time.Since(k.changedAt) >= policy.Interval
}

// acknowledge returns once every row so far is on disk.
func (k *keeper) acknowledge() error {
	if desk := k.stream.desk; k.archive == nil || desk.sync() == nil && !desk.isBehind() || !k.stream.holdsWork() {
		return nil
	}
	k.changed = true
	return k.save()
}

// save writes a checkpoint, unless the last one holds everything.
func (k *keeper) save() error {
	s := k.stream
	if s.diverged != nil || !k.changed || k.archive == nil {
		return s.diverged
	}
	wasBehind := s.desk.isBehind()
	if err := k.writeCheckpoint(); err != nil {
		if k.retryAt = time.Now().Add(defaultInterval); wasBehind {
			s.desk.fallBehind()
		}
		return err
	}
	k.changed, k.rework, k.retryAt = false, 0, time.Time{}
	if k.rereadable {
		s.desk.fallBehind()
	}
	s.run.warn(s.run.finishTakeOver())
	// A damaged checkpoint falls back on an older one, which needs the journal from its own time.
	dropped := s.desk.withJournal(func(w *journal.Writer) error { return w.DropBefore(s.Journals[0]) })
	s.run.warn(errors.Join(dropped, k.archive.folder.snapshot(k.archive.newest)))
	return nil
}

func (k *keeper) writeCheckpoint() error {
	s, r := k.stream, k.stream.run
	if err := cmp.Or(s.check(context.Background()), k.begin()); err != nil {
		return err
	}
	if r.header.UseBest {
		err := atomicfile.WritePrivate(k.archive.folder.path(bestName), func(w io.Writer) error {
			_, err := w.Write(s.guard.good.Bytes())
			return err
		})
		if err != nil {
			return err
		}
	}
	segment, deskBytes, counts, err := s.desk.nextSegment(s.withheld)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotJournalled, err)
	}
	if k.answers != nil {
		s.Mark = k.answers.Mark()
	}
	position := s.streamPosition
	position.IDCounts, position.Taken, position.Labels = counts, s.taken.Load(), s.labels.Load()
	position.Journals = append(s.Journals[max(len(s.Journals)-k.archive.policy.Keep+1, 0):len(s.Journals):len(s.Journals)], segment)
	if err := r.save(position); err != nil {
		return err
	}
	s.Journals = position.Journals
	if info, err := os.Stat(k.archive.newest); err == nil {
		k.bytes = info.Size() + int64(deskBytes)
	}
	return nil
}

// begin takes the folder over and opens the journal. Only its first call does anything.
func (k *keeper) begin() error {
	desk := k.stream.desk
	if err := k.archive.begin(); err != nil || desk.journal != nil {
		return err
	}
	writer, err := journal.NewWriter(atomicfile.System{}, k.archive.folder.path(journalName), k.stream.journal())
	desk.mu.Lock()
	defer desk.mu.Unlock()
	if err == nil {
		desk.journal = writer
	}
	return err
}

func (k *keeper) close() error {
	if k.timer != nil {
		k.timer.Stop()
	}
	k.stream.desk.fallBehind() // A prediction that is still running must not write to a folder that is no longer ours.
	return k.stream.desk.withJournal((*journal.Writer).Close)
}
