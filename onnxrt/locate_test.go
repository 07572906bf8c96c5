//go:build cgo

package onnxrt_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// realLibrary is set, to the library's path, in a process that inFreshProcess started.
var realLibrary = os.Getenv("ONNXTRAIN_TEST_LIBRARY")

// inFreshProcess runs the calling test again in a process that has loaded no library, and reports
// whether this is that process.
func inFreshProcess(t *testing.T) bool {
	t.Helper()
	if realLibrary != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "ONNXTRAIN_TEST_LIBRARY="+orttest.Runtime(t).Library(), "ONNXTRAIN_TEST_FOLDER="+t.TempDir())
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// folderForLibraries is removed after the fresh process ends, since Windows keeps a library that is loaded.
func folderForLibraries(t *testing.T) string {
	dir, err := os.MkdirTemp(os.Getenv("ONNXTRAIN_TEST_FOLDER"), "")
	must(t, err)
	return dir
}

func wantUnavailable(t *testing.T, config onnxrt.Config, words ...string) {
	t.Helper()
	_, err := onnxrt.Open(config)
	if !errors.Is(err, onnxrt.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("want %q in: %v", word, err)
		}
	}
}

func wantWorking(t *testing.T, config onnxrt.Config) {
	t.Helper()
	rt, err := onnxrt.Open(config)
	must(t, err)
	outputs, err := rt.Run(t.Context(), doubler(), tensors{"x": tensor.Vector[float32](2)})
	must(t, errors.Join(err, rt.Close()))
	wantTensor(t, outputs["y"], tensor.Vector[float32](4))
	if filepath.Dir(rt.Library()) != filepath.Dir(realLibrary) || rt.Version() != ort.GetVersion() {
		t.Errorf("loaded %s from %s, want %s", rt.Version(), rt.Library(), realLibrary)
	}
}

// compile builds a shared library with the C compiler that cgo uses.
func compile(t *testing.T, source string) string {
	t.Helper()
	compiler, err := exec.Command("go", "env", "CC").Output()
	must(t, err)
	path := filepath.Join(t.TempDir(), "library.so")
	words := append(strings.Fields(string(compiler)), "-shared", "-fPIC", "-o", path, "-x", "c", "-")
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(source)
	must(t, cmd.Run())
	return path
}

func TestALibraryThatIsOldOrForeignIsExplained(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	const oldRuntime = `
		static void *api(unsigned version) { return 0; }
		static const char *version(void) { return "1.19.2"; }
		static void *base[] = {api, version};
		void *OrtGetApiBase(void) { return base; }`
	wantUnavailable(t, onnxrt.Config{Library: compile(t, oldRuntime)}, "too old", "1.24", "trainer runtime install")
	wantUnavailable(t, onnxrt.Config{Library: compile(t, "int other;")}, "not ONNX Runtime")
	wantWorking(t, onnxrt.Config{Library: realLibrary})
}

func TestAWrongFileIsExplainedAndAnotherMayFollow(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	wantUnavailable(t, onnxrt.Config{Library: "doc.go"}, "doc.go", "not a shared library")

	content, err := os.ReadFile(realLibrary)
	must(t, err)
	cut := filepath.Join(t.TempDir(), "cut.so")
	must(t, os.WriteFile(cut, content[:1<<20], 0o666))
	wantUnavailable(t, onnxrt.Config{Library: cut}, "cut short")

	// The variable is obeyed even though the cache holds a good library, and the config beats it.
	absent := filepath.Join(t.TempDir(), "absent.so")
	t.Setenv("ONNXRUNTIME_LIB", absent)
	wantUnavailable(t, onnxrt.Config{}, "ONNXRUNTIME_LIB", absent, "no such file")
	wantWorking(t, onnxrt.Config{Library: filepath.Dir(realLibrary)})
	wantUnavailable(t, onnxrt.Config{Library: cut}, "already uses")
}

func TestAnEmptyCacheIsReportedAndInstallFillsIt(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	home := folderForLibraries(t)
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, home)
	}
	t.Setenv("ONNXRUNTIME_LIB", "")
	must(t, os.Unsetenv("ORT_DISABLE_TELEMETRY"))
	if _, err := onnxrt.Open(onnxrt.Config{}); err == nil {
		t.Log("this system has a library of its own")
		return
	} else if !errors.Is(err, onnxrt.ErrNotInstalled) {
		t.Fatal(err)
	}
	wantUnavailable(t, onnxrt.Config{}, home, "ONNXRUNTIME_LIB", "trainer runtime install")

	var err error
	realLibrary, err = onnxrt.Install(t.Context(), onnxrt.InstallConfig{From: realLibrary})
	must(t, err)
	wantWorking(t, onnxrt.Config{})
	if got := os.Getenv("ORT_DISABLE_TELEMETRY"); got != "1" {
		t.Errorf("ORT_DISABLE_TELEMETRY is %q", got)
	}
}

func TestSharesTheEnvironmentOfAHost(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	t.Setenv("ONNXRUNTIME_LIB", "ignored.so")
	ort.SetSharedLibraryPath(realLibrary)
	must(t, ort.InitializeEnvironment())
	wantWorking(t, onnxrt.Config{})

	// Closing our Runtime has left the host's environment as it was.
	_, _, err := ort.GetInputOutputInfoWithONNXData(doubler())
	must(t, errors.Join(err, ort.DestroyEnvironment()))
}
