package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

var errOffline = errors.New("offline mode (HF_HUB_OFFLINE) forbids a download")

// snapshot is one commit of a repository. Its folder in the cache has Python's layout:
//
//	refs/REVISION           the commit that a branch or tag last named
//	blobs/CHECKSUM          a file's content
//	snapshots/COMMIT/PATH   a link to the blob
//	.no_exist/COMMIT/PATH   a mark that the commit has no such file
type snapshot struct {
	remote  *remote
	dir     string
	locks   string
	commit  string
	ref     string   // the file under refs that is out of date, if one is
	files   []string // the hub's listing, or the cache's when offline; nil until it is needed
	offline error    // why the hub is not asked, if it is not
}

// open finds the commit that a name means. It asks the hub only about a branch or tag.
func (c *Client) open(ctx context.Context, name Name) (*snapshot, error) {
	if c.Cache == "" {
		return nil, errors.New("hub.Client.Cache is empty: name a folder, or use hub.FromEnvironment")
	}
	remote, err := newRemote(c, name.Repo)
	if err != nil {
		return nil, err
	}
	folder := "models--" + strings.ReplaceAll(name.Repo, "/", "--")
	s := &snapshot{remote: remote, dir: filepath.Join(c.Cache, folder), locks: filepath.Join(c.Cache, ".locks", folder)}
	if c.Offline {
		s.offline = errOffline
	}
	if commitPattern.MatchString(name.Revision) {
		s.commit = name.Revision
		return s, nil
	}
	revision := cmp.Or(name.Revision, "main")
	if err := s.ask(ctx, revision); err != nil {
		return nil, err
	}
	ref := filepath.Join(s.dir, "refs", filepath.FromSlash(revision))
	known, _ := os.ReadFile(ref)
	if s.offline != nil {
		if s.commit = strings.TrimSpace(string(known)); !commitPattern.MatchString(s.commit) {
			return nil, fmt.Errorf("it is not in the cache, and %w", s.offline)
		}
	} else if string(known) != s.commit {
		s.ref = ref
	}
	return s, nil
}

// ask learns a revision's commit and files from the hub, or that the hub is out of reach.
func (s *snapshot) ask(ctx context.Context, revision string) error {
	if s.offline != nil {
		return nil
	}
	commit, files, err := s.remote.list(ctx, revision)
	switch {
	case isPassing(err) && ctx.Err() == nil:
		s.offline = err
	case err != nil:
		return err
	default:
		s.commit, s.files = cmp.Or(s.commit, commit), files
	}
	return nil
}

func (s *snapshot) list(ctx context.Context) error {
	if s.files != nil {
		return nil
	}
	if err := s.ask(ctx, s.commit); err != nil || s.offline == nil {
		return err
	}
	s.files = []string{}
	return fs.WalkDir(os.DirFS(s.path(".")), ".", func(file string, _ fs.DirEntry, err error) error {
		if err == nil && exists(s.path(file)) {
			s.files = append(s.files, file)
		}
		return nil // a folder that is missing lists nothing
	})
}

// has reports whether the commit has a file. The cache remembers both answers, so a commit that was
// fetched once needs no network again.
func (s *snapshot) has(ctx context.Context, file string) (bool, error) {
	mark := filepath.Join(s.dir, ".no_exist", s.commit, filepath.FromSlash(file))
	if cached := exists(s.path(file)); cached || exists(mark) {
		return cached, nil
	}
	if err := s.list(ctx); err != nil {
		return false, err
	}
	listed := slices.Contains(s.files, file)
	if !listed && s.offline == nil {
		remember(mark, "")
	}
	return listed, nil
}

// fetch makes sure that a file is in the cache.
func (s *snapshot) fetch(ctx context.Context, file string) error {
	if !isLocal(file) {
		return fmt.Errorf("%q is not a path within a repository", file)
	}
	ok, err := s.has(ctx, file)
	switch {
	case err != nil:
		return err
	case !ok && s.offline != nil:
		return fmt.Errorf("%s is not in the cache, and %w", file, s.offline)
	case !ok:
		return fmt.Errorf("the repository has no file %s", file)
	case exists(s.path(file)):
		return nil
	}
	if err := s.download(ctx, file); err != nil {
		return fmt.Errorf("downloading %s: %w", file, err)
	}
	return nil
}

// keep points the branch or tag at the commit. It comes last, so that a download that fails leaves the
// earlier commit in use offline.
func (s *snapshot) keep() {
	if s.ref != "" {
		remember(s.ref, s.commit)
	}
}

func (s *snapshot) path(file string) string {
	return filepath.Join(s.dir, "snapshots", s.commit, filepath.FromSlash(file))
}

// remember writes a note that only saves a later request. It may fail, as a read-only cache still serves.
func remember(path, content string) {
	if os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = atomicfile.Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		})
	}
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
