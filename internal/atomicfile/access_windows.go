package atomicfile

import (
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// createPrivate makes a file for the user, the system and the administrators alone. Windows ignores
// the mode, and would give the file its folder's access list.
func createPrivate(path string, flags uint32) (*os.File, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;;FA;;;" + user.User.Sid.String() + ")(A;;FA;;;SY)(A;;FA;;;BA)")
	if err != nil {
		return nil, err
	}
	security := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	security.Length = uint32(unsafe.Sizeof(security))
	return open(path, windows.GENERIC_READ|windows.GENERIC_WRITE, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE,
		&security, windows.CREATE_NEW, flags)
}

// keepPermissions gives a shared file the access list of the one at path, which it replaces.
func keepPermissions(_ File, temporary, path string, _ fs.FileInfo, mode fs.FileMode) error {
	if mode == Private {
		return nil
	}
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	file, err := open(temporary, windows.WRITE_DAC, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, nil, windows.OPEN_EXISTING, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// This call stores the list as it is. SetNamedSecurityInfo would add the folder's entries.
	return windows.SetKernelObjectSecurity(windows.Handle(file.Fd()), windows.DACL_SECURITY_INFORMATION, descriptor)
}
