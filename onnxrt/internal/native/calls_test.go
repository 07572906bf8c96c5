//go:build cgo

package native

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// The C compiler checks each position in calls.c against the header that onnxruntime_go ships.
func TestPositionsMatchTheHeader(t *testing.T) {
	source, err := os.ReadFile("calls.c")
	if err != nil {
		t.Fatal(err)
	}
	entries := regexp.MustCompile(`(?m)^  (\w+) = (\d+),$`).FindAllSubmatch(source, -1)
	if len(entries) == 0 {
		t.Fatal("found no positions")
	}
	program := "#include <stddef.h>\n#include <onnxruntime_c_api.h>\n"
	for _, entry := range entries {
		program += fmt.Sprintf("_Static_assert(offsetof(OrtApi, %s) == %s * sizeof(void *), %[1]q);\n", entry[1], entry[2])
	}
	headers := goCommand(t, "list", "-f", "{{.Dir}}", "github.com/yalue/onnxruntime_go")
	words := append(strings.Fields(goCommand(t, "env", "CC")), "-fsyntax-only", "-I", headers, "-x", "c", "-")
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(program)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}
