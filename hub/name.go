package hub

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

const scheme = "hf://"

var (
	repoPattern   = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Name is a repository on the hub, or a file or folder in one.
type Name struct {
	Repo     string // OWNER/NAME
	Path     string // within the repository; may be empty
	Revision string // a branch, tag or commit; empty means main
}

// IsName reports whether text is meant as a name on the hub, and not as a path on disk.
func IsName(text string) bool { return strings.HasPrefix(text, scheme) }

// ParseName reads hf://OWNER/NAME[/PATH][@REVISION], and Python's hf://OWNER/NAME@REVISION/FILE.
func ParseName(text string) (Name, error) {
	location, revision, hasRevision := strings.Cut(strings.TrimPrefix(text, scheme), "@")
	owner, rest, _ := strings.Cut(strings.TrimSuffix(location, "/"), "/")
	repo, file, _ := strings.Cut(rest, "/")
	if kind := path.Ext(revision); file == "" && (kind == ".onnx" || kind == ".json") {
		revision, file, _ = strings.Cut(revision, "/")
	}
	name := Name{Repo: owner + "/" + repo, Path: file, Revision: revision}
	switch {
	case !IsName(text) || !repoPattern.MatchString(name.Repo) || strings.Contains(name.Repo, "--"):
		return Name{}, fmt.Errorf("%q is not a name on the hub: write hf://OWNER/NAME, optionally followed by /PATH and @REVISION", text)
	case file != "" && !isLocal(file):
		return Name{}, fmt.Errorf("%s: %q is not a path within a repository", text, file)
	case hasRevision && !isLocal(revision):
		return Name{}, fmt.Errorf("%s: %q is not a branch, tag or commit", text, revision)
	}
	return name, nil
}

// String is the inverse of [ParseName].
func (n Name) String() string {
	text := scheme + path.Join(n.Repo, n.Path)
	if n.Revision != "" {
		text += "@" + n.Revision
	}
	return text
}

// isLocal reports whether name stays within a folder that it is joined to, on any system.
func isLocal(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, "\\:\x00")
}
