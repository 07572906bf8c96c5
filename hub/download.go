package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

const (
	maxFruitlessTries = 3
	retryPause        = 200 * time.Millisecond
)

var errDamaged = errors.New("what arrived does not match the hub's checksum, and was discarded")

// download puts a file's blob in the cache, and links it into the snapshot.
func (s *snapshot) download(ctx context.Context, file string) error {
	blob, err := s.remote.describe(ctx, s.commit, file)
	if err != nil {
		return err
	}
	stored, link := filepath.Join(s.dir, "blobs", blob.etag), s.path(file)
	for _, dir := range []string{s.locks, filepath.Dir(stored), filepath.Dir(link)} {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	lock := flock.New(filepath.Join(s.locks, blob.etag+".lock"), flock.SetPermissions(0o664))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if exists(link) {
		return nil // whoever held the lock has fetched it
	}
	if !exists(stored) {
		t := transfer{remote: s.remote, route: s.remote.route(s.commit, file), file: file, blob: blob}
		if err := t.saveAs(ctx, stored); err != nil {
			return err
		}
	}
	target, err := filepath.Rel(filepath.Dir(link), stored)
	if err != nil {
		return err
	}
	_ = os.Remove(link)                                   // a link may have outlived its blob
	if os.Symlink(target, link) != nil || !exists(link) { // Wine reports success and makes no link
		return atomicfile.System{}.Rename(stored, link) // as Python does where there are no links: on FAT, and often on Windows
	}
	return nil
}

// transfer copies one blob to a partial file, which a later try or a later process continues.
type transfer struct {
	remote *remote
	route  string
	file   string
	blob   blob
	out    *os.File
	done   int64
}

func (t *transfer) saveAs(ctx context.Context, path string) error {
	partial := path + ".incomplete"
	_, err := os.Stat(partial)
	resumed := err == nil
	err = t.fill(ctx, partial)
	if errors.Is(err, errDamaged) {
		err = errors.Join(err, os.Remove(partial))
		if resumed && !exists(partial) { // the old part may be at fault, as after a power cut
			return t.saveAs(ctx, path)
		}
	}
	if err != nil {
		return err
	}
	return atomicfile.System{}.Rename(partial, path)
}

func (t *transfer) fill(ctx context.Context, partial string) (err error) {
	if t.out, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	defer t.out.Close()
	if t.done, err = t.out.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	furthest := t.done
	for tries := 1; t.done < t.blob.size; tries++ {
		err := t.receive(ctx)
		if t.done > furthest {
			furthest, tries = t.done, 0
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && (!isPassing(err) || tries == maxFruitlessTries) {
			return err
		}
		time.Sleep(time.Duration(tries) * retryPause)
	}
	if err := t.verify(); err != nil {
		return err
	}
	return t.out.Sync()
}

// receive appends what one request delivers.
func (t *transfer) receive(ctx context.Context) error {
	response, err := t.remote.request(ctx, http.MethodGet, t.route, t.done)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent {
		t.done = 0 // this server sends whole files only
	}
	_, err = io.CopyN(t, response.Body, t.blob.size-t.done)
	if errors.Is(err, io.EOF) {
		return passingError{fmt.Errorf("it ends after %d of its %d bytes", t.done, t.blob.size)}
	}
	return err
}

func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.out.WriteAt(p, t.done)
	t.done += int64(n)
	if report := t.remote.client.Progress; report != nil {
		report(Progress{File: t.file, Done: t.done, Total: t.blob.size})
	}
	return n, err
}

// verify checks the file against its etag: the SHA-256 of a large file, or git's id of a small one.
// A mirror that gives another kind of etag vouches for the size alone.
func (t *transfer) verify() error {
	var sum hash.Hash
	switch digest, err := hex.DecodeString(t.blob.etag); {
	case t.done != t.blob.size:
		return errDamaged
	case err == nil && len(digest) == sha256.Size:
		sum = sha256.New()
	case err == nil && len(digest) == sha1.Size:
		sum = sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", t.blob.size)
	default:
		return nil
	}
	if _, err := io.Copy(sum, io.NewSectionReader(t.out, 0, t.done)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != t.blob.etag {
		return errDamaged
	}
	return nil
}
