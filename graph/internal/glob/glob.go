// Package glob matches the names of weights and nodes against a user's patterns.
package glob

import (
	"path"
	"strings"
)

// Match reports whether name is pattern, or fits it as a glob. Node names hold slashes, so unlike
// in a path, * and ? match those too.
func Match(pattern, name string) bool {
	if pattern == name {
		return true
	}
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matched
}

// Sample lists the first few names, for an error that says what a pattern could have matched.
func Sample(names []string) string {
	const shown = 8
	if len(names) > shown {
		return strings.Join(names[:shown], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}
