package job

import (
	"os"
	"runtime"
	"runtime/debug"
)

// limitGarbage is for when a model has been read. Go lets garbage grow as large as all that is in use, and so
// would double a large model's memory. The collector never looks into weights, so running it sooner costs little.
func limitGarbage() {
	const allowed, leastPercent = 16 << 20, 2
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.HeapAlloc > 4*allowed && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(max(int(100*allowed/memory.HeapAlloc), leastPercent))
	}
}
