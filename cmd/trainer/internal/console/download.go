package console

import (
	"fmt"
	"time"
)

// Download shows how many bytes of a file have come. Small files pass in silence.
func (c *Console) Download(file string, done, total int64) {
	const megabyte = 1_000_000
	if total < megabyte {
		return
	}
	status := fmt.Sprintf("%s: %d of %d MB", file, done/megabyte, total/megabyte)
	switch {
	case done == total:
		c.EndProgress()
		c.Printf("downloaded %s", status)
	case c.terminal:
		c.Progress(done, total, status)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		if time.Since(c.lastLine) >= logInterval {
			c.writeLine("downloading " + status)
		}
	}
}
