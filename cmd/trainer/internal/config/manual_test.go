package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const manualPath = "../../../../docs/config.md"

func readManual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// manualRow matches "| `key` | default | meaning |". A default in backticks is a value, and any
// other describes one that is worked out.
var manualRow = regexp.MustCompile("(?m)^\\| `([a-z0-9_.]+)` \\| (.*?) ?\\| (.*)\\|$")

func TestTheManualHasEveryKeyWithItsDefaultAndChoices(t *testing.T) {
	rows := map[string][]string{}
	for _, row := range manualRow.FindAllStringSubmatch(readManual(t), -1) {
		rows[row[1]] = row
	}
	for i, f := range Default().schema() {
		row, ok := rows[f.key]
		if delete(rows, f.key); !ok {
			t.Errorf("%s has no row for %s", manualPath, f.key)
			continue
		}
		stated := Default()
		stated.schema()[i].value.SetZero()
		if value, isValue := strings.CutPrefix(row[2], "`"); isValue {
			if err := stated.Adopt(Snapshot{f.key: strings.TrimSuffix(value, "`")}, ""); err != nil {
				t.Error(err)
			}
		}
		if got := stated.schema()[i].value; !reflect.DeepEqual(got.Interface(), f.value.Interface()) {
			t.Errorf("%s gives %s the default %q, want %v", manualPath, f.key, row[2], f.value)
		}
		for _, choice := range f.choices() {
			if !strings.Contains(row[0], "`"+choice+"`") {
				t.Errorf("%s does not list %s under %s", manualPath, choice, f.key)
			}
		}
	}
	for key := range rows {
		t.Errorf("%s describes %s, which is not a key", manualPath, key)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		if _, err := load(example[1], "model.path=m.onnx"); err != nil {
			t.Errorf("%v in:\n%s", err, example[1])
		}
	}
}
