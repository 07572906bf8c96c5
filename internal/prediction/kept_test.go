package prediction

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/onnxtrain/onnxtrain/fit"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// after returns the files in a folder whose p.csv held some text before change.
func after(t *testing.T, text string, change func(path string)) map[string]string {
	t.Helper()
	dir, files := t.TempDir(), map[string]string{}
	check(t, os.WriteFile(filepath.Join(dir, "p.csv"), []byte(text), 0o600))
	change(filepath.Join(dir, "p.csv"))
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

func TestAStreamNeverLosesEarlierAnswers(t *testing.T) {
	const header, second, rest = "line,prediction\n", "2,5\n", "3,7\n4,7\n"
	saved := fit.Mark{File: "p.csv", Written: int64(len(header + second))}
	for name, test := range map[string]struct {
		held        string
		from        fit.Mark
		live        bool
		want, aside string
	}{
		"a clean stop":                   {held: header + second, from: saved, want: header + second + rest},
		"a kill within a line":           {held: header + second + "3,7\n4,", from: saved, want: header + second + rest},
		"a kill, and then other answers": {held: header + second + "3,6\n", from: saved, want: header + second + rest, aside: header + second + "3,6\n"},
		"a full disk": {
			held: header + "2", from: fit.Mark{File: "p.csv", Written: int64(len(header) + 1), Unwritten: []byte(",5\n")},
			want: header + second + rest,
		},
		"a pipe after a kill":   {held: header + second + "3,", from: saved, live: true, want: header + second + "3,\n" + rest},
		"a file that was moved": {held: "", from: saved, want: header + rest},
		"a new run":             {held: header + second, want: header + rest, aside: header + second},
	} {
		got := after(t, test.held, func(path string) {
			s := &Stream{Path: path, Note: func(string) {}}
			check(t, s.Start(test.from, test.live))
			check(t, errors.Join(s.Write(3, "", answerOf(number("", "7"))), s.Write(4, "", answerOf(number("", "7")))))
			if mark := s.Mark(); mark.Written != int64(len(test.want)) || len(mark.Unwritten) > 0 {
				t.Errorf("%s: the mark is %+v", name, mark)
			}
			check(t, s.Close())
		})
		want := map[string]string{"p.csv": test.want}
		if test.aside != "" {
			want["p.old-1.csv"] = test.aside
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAFileOfAnswersIsKeptOnlyIfItDiffers(t *testing.T) {
	got := after(t, "a", func(path string) {
		for _, text := range []string{"a", "b", "b", "failed", "c"} {
			err := WriteFile(path, func(string) {}, func(w io.Writer) error {
				if _, err := io.WriteString(w, text); err != nil || text != "failed" {
					return err
				}
				return io.ErrUnexpectedEOF
			})
			if (err != nil) != (text == "failed") {
				t.Errorf("writing %q: %v", text, err)
			}
		}
	})
	if want := map[string]string{"p.csv": "c", "p.old-1.csv": "a", "p.old-2.csv": "b"}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
