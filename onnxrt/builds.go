package onnxrt

// pinnedVersion is the ONNX Runtime that Install fetches.
const pinnedVersion = "1.31.1"

// build says where Microsoft publishes the library for one platform.
type build struct {
	// wheelPlatform is pip's name for the platform. The wheel is always the one for wheelPython,
	// whichever Python is installed, so that one checksum serves.
	wheelPlatform string
	wheelSHA256   string
	// wheelFolder is the address of the wheel's folder at PyPI, as `pip install --report` gives it.
	// It is named for the wheel's content, so it never changes.
	wheelFolder string
	// npmFolder is the platform's folder in the npm package, which holds all of them.
	npmFolder string
	npmSHA256 string
}

const (
	wheelPython = "312"
	pypi        = "https://files.pythonhosted.org/packages/"
	npmSHA256   = "d7a3de2b1bba92614abc74af909cc0ba4f4dd5347735418794edeb58cfef2d22"
)

// builds is keyed by GOOS/GOARCH.
var builds = map[string]build{
	"linux/amd64": {
		wheelPlatform: "manylinux_2_28_x86_64",
		wheelSHA256:   "1f3dea47f2f0e5117c2404cea7d21fd253ae7836a3bf167a501cdfbb2600d536",
		wheelFolder:   pypi + "eb/27/c6a823bac55b2977bea2027c3ec9393a2c1002cb9a09eb40354563e02730/",
		npmFolder:     "linux/x64",
		npmSHA256:     npmSHA256,
	},
	"linux/arm64": {
		wheelPlatform: "manylinux_2_28_aarch64",
		wheelSHA256:   "0b9a492176886992e0e875f06bc0367e333f5fff11711a2d642e18b02f3009cc",
		wheelFolder:   pypi + "ba/e4/1ed1a7a5f4702d899091fa2b976d377995250c307326ec8dc9ae6378aa13/",
		npmFolder:     "linux/arm64",
		npmSHA256:     npmSHA256,
	},
	"darwin/arm64": {
		wheelPlatform: "macosx_14_0_arm64",
		wheelSHA256:   "96dd2564b10ea7153ad9c207e7cd8e5917cb3ba521e0e0a62ac03486fdc8d56c",
		wheelFolder:   pypi + "0e/f7/cecc0efeeea83bff2f7789ae1b80f27fa0f0210d6d9d66d1f0031a6b5e47/",
		npmFolder:     "darwin/arm64",
		npmSHA256:     npmSHA256,
	},
	"windows/amd64": {
		wheelPlatform: "win_amd64",
		wheelSHA256:   "ae8a9a351efda685cc59a66226cdefaa37a126c1d66872ca23a2de9425326130",
		wheelFolder:   pypi + "45/b2/793b4051d8dc6acb379ead9b72050f0ffa283ca49a6904add2e218b83e2e/",
		npmFolder:     "win32/x64",
		npmSHA256:     npmSHA256,
	},
	"windows/arm64": {
		wheelPlatform: "win_arm64",
		wheelSHA256:   "fe8b9ac1ae8e894e12c47ee82e4f6dfc1835768133687257866469fda80d0bf1",
		wheelFolder:   pypi + "ed/72/09d635ab4b6137d8ac63d4911a37dad8b1ef15a77d20b65d7ed40fdca012/",
		npmFolder:     "win32/arm64",
		npmSHA256:     npmSHA256,
	},
}

func (b build) wheelName() string {
	return "onnxruntime-" + pinnedVersion + "-cp" + wheelPython + "-cp" + wheelPython + "-" + b.wheelPlatform + ".whl"
}

// pinnedSHA256 returns the checksum that a file of this name must have, or "" if none is pinned.
func (b build) pinnedSHA256(name string) string {
	switch name {
	case b.wheelName():
		return b.wheelSHA256
	case "onnxruntime-node-" + pinnedVersion + ".tgz":
		return b.npmSHA256
	}
	return ""
}
