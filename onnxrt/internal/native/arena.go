//go:build cgo

package native

import (
	"errors"
	"sync"

	ort "github.com/yalue/onnxruntime_go"
)

// sharedArena is the memory for values of all the sessions that ask for it. Those that take turns then need as much
// as the largest, and not their sum. It belongs to the environment, and is there only while a session uses it.
var sharedArena struct {
	sync.Mutex
	users int
	// registered is false if the host program has given the environment an arena of its own, which then serves.
	registered bool
}

// joinSharedArena must be followed by leaveSharedArena, unless it fails.
func joinSharedArena(options *ort.SessionOptions) error {
	if err := options.AddSessionConfigEntry("session.use_env_allocators", "1"); err != nil {
		return err
	}
	sharedArena.Lock()
	defer sharedArena.Unlock()
	if sharedArena.users == 0 {
		memory, memoryErr := ort.GetMemoryInfo()
		config, configErr := ort.NewArenaCfg(0, -1, -1, -1) // the defaults
		if err := errors.Join(memoryErr, configErr); err != nil {
			return err
		}
		defer config.Destroy()
		sharedArena.registered = ort.CreateAndRegisterAllocator(memory, config) == nil
	}
	sharedArena.users++
	return nil
}

func leaveSharedArena() error {
	sharedArena.Lock()
	defer sharedArena.Unlock()
	if sharedArena.users--; sharedArena.users > 0 || !sharedArena.registered {
		return nil
	}
	memory, err := ort.GetMemoryInfo()
	if err != nil {
		return err
	}
	return ort.UnregisterAllocator(memory)
}
