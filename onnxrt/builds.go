package onnxrt

// pinnedVersion is the ONNX Runtime that Install fetches.
const pinnedVersion = "1.31.1"

// build says where Microsoft publishes the library for one platform.
type build struct {
	// wheelPlatform is pip's name for the platform. The wheel is always the one for wheelPython,
	// whichever Python is installed, so that one checksum serves.
	wheelPlatform string
	wheelSHA256   string
	// npmFolder is the platform's folder in the npm package, which holds all of them.
	npmFolder string
	npmSHA256 string
	// release is the address of the release archive. It has no pinned checksum.
	release string
}

const (
	wheelPython = "3.12"
	npmSHA256   = "d7a3de2b1bba92614abc74af909cc0ba4f4dd5347735418794edeb58cfef2d22"
	releases    = "https://github.com/microsoft/onnxruntime/releases/download/v" + pinnedVersion + "/"
)

// builds is keyed by GOOS/GOARCH.
var builds = map[string]build{
	"linux/amd64": {
		wheelPlatform: "manylinux_2_28_x86_64",
		wheelSHA256:   "1f3dea47f2f0e5117c2404cea7d21fd253ae7836a3bf167a501cdfbb2600d536",
		npmFolder:     "linux/x64",
		npmSHA256:     npmSHA256,
		release:       releases + "onnxruntime-linux-x64-" + pinnedVersion + ".tgz",
	},
	"linux/arm64": {
		wheelPlatform: "manylinux_2_28_aarch64",
		wheelSHA256:   "0b9a492176886992e0e875f06bc0367e333f5fff11711a2d642e18b02f3009cc",
		npmFolder:     "linux/arm64",
		npmSHA256:     npmSHA256,
		release:       releases + "onnxruntime-linux-aarch64-" + pinnedVersion + ".tgz",
	},
	"darwin/arm64": {
		wheelPlatform: "macosx_14_0_arm64",
		wheelSHA256:   "96dd2564b10ea7153ad9c207e7cd8e5917cb3ba521e0e0a62ac03486fdc8d56c",
		npmFolder:     "darwin/arm64",
		npmSHA256:     npmSHA256,
		release:       releases + "onnxruntime-osx-arm64-" + pinnedVersion + ".tgz",
	},
	"windows/amd64": {
		wheelPlatform: "win_amd64",
		wheelSHA256:   "ae8a9a351efda685cc59a66226cdefaa37a126c1d66872ca23a2de9425326130",
		npmFolder:     "win32/x64",
		npmSHA256:     npmSHA256,
		release:       releases + "onnxruntime-win-x64-" + pinnedVersion + ".zip",
	},
	"windows/arm64": {
		wheelPlatform: "win_arm64",
		wheelSHA256:   "fe8b9ac1ae8e894e12c47ee82e4f6dfc1835768133687257866469fda80d0bf1",
		npmFolder:     "win32/arm64",
		npmSHA256:     npmSHA256,
		release:       releases + "onnxruntime-win-arm64-" + pinnedVersion + ".zip",
	},
}

// pinnedSHA256 returns the checksum that a file of this name must have, or "" if none is pinned.
func (b build) pinnedSHA256(name string) string {
	switch name {
	case "onnxruntime-" + pinnedVersion + "-cp312-cp312-" + b.wheelPlatform + ".whl":
		return b.wheelSHA256
	case "onnxruntime-node-" + pinnedVersion + ".tgz":
		return b.npmSHA256
	}
	return ""
}
