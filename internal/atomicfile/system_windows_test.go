package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileThatIsBeingReadIsWaitedForOrLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(t, Write(path, text("old")))
	reader, err := os.Open(path)
	check(t, err)
	check(t, System{}.Remove(path))
	time.AfterFunc(100*time.Millisecond, func() { reader.Close() })
	check(t, Write(path, text("new")))
	if content, err := os.ReadFile(path); string(content) != "new" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestOpenWaitsForARenameToLetGo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(t, Write(path, text("")))
	renaming, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.DELETE, windows.FILE_SHARE_READ, nil, windows.OPEN_EXISTING, 0, 0)
	check(t, err)
	if _, err := os.Open(path); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		t.Fatalf("a plain open got %v", err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = windows.CloseHandle(renaming) })
	file, err := Open(path)
	check(t, err)
	check(t, file.Close())
}

func TestAPublicFolderOpensOnlySharedFilesToEveryone(t *testing.T) {
	dir := t.TempDir()
	public, err := windows.SecurityDescriptorFromString("D:(A;OICI;FA;;;WD)")
	check(t, err)
	list, _, err := public.DACL()
	check(t, err)
	check(t, windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, list, nil))
	path := filepath.Join(dir, "file")
	for i, step := range []struct {
		mode   os.FileMode
		public bool
	}{{Shared, true}, {Shared, true}, {Private, false}, {Shared, false}} {
		check(t, WriteOn(System{}, path, step.mode, text("")))
		got, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
		if check(t, err); strings.Contains(got.String(), ";WD)") != step.public {
			t.Errorf("after write %d, the access list is %s", i, got)
		}
	}
}
