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

const positionPattern = `(?m)^  (\w+) = (\d+),$`

func TestPositionsMatchTheHeader(t *testing.T) {
	for _, file := range []string{"calls.c", "../customops/ort.h"} {
		var checks string
		for _, entry := range find(t, file, positionPattern) {
			checks += fmt.Sprintf("_Static_assert(offsetof(OrtApi, %s) == %s * sizeof(void *), %[1]q);\n", entry[1], entry[2])
		}
		compile(t, "-fsyntax-only", checks)
	}
}

func TestCustomOpFieldsMatchTheHeader(t *testing.T) {
	var checks string
	for i, field := range find(t, "../customops/ort.h", `(?m)^  [a-z][^;\n]*?([A-Z]\w+|version)[;)]`) {
		checks += fmt.Sprintf("_Static_assert(offsetof(OrtCustomOp, %s) == %d * sizeof(void *), %[1]q);\n", field[1], i)
	}
	compile(t, "-fsyntax-only", checks)
}

func read(t *testing.T, file string) string {
	source, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(source)
}

func find(t *testing.T, file, pattern string) [][]string {
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, file), -1)
	if len(found) < 10 {
		t.Fatalf("found only %q in %s", found, file)
	}
	return found
}

// compile gives the C compiler the header that onnxruntime_go ships and then checks, and returns its output.
func compile(t *testing.T, flags, checks string) string {
	program := "#include <stddef.h>\n#include <onnxruntime_c_api.h>\n" + checks
	headers := goCommand(t, "list", "-f", "{{.Dir}}", "github.com/yalue/onnxruntime_go")
	words := append(strings.Fields(goCommand(t, "env", "CC")+" "+flags), "-I", headers, "-x", "c", "-")
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(program)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}
