package onnxrt

import (
	"context"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/native"
)

// canceller stops a call when a context ends. Watching a context allocates, and a training loop
// passes the same one at every step, so the watch stays in place between runs.
type canceller struct {
	done  <-chan struct{} // identifies the watched context
	call  *native.Call
	stop  func() bool
	fired chan struct{}
}

func (c *canceller) watch(ctx context.Context, call *native.Call) {
	done := ctx.Done()
	if done == c.done {
		return
	}
	c.release()
	if done == nil {
		return
	}
	fired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		call.SetTerminated(true)
		close(fired)
	})
	*c = canceller{done: done, call: call, stop: stop, fired: fired}
}

// release ends the watch. Afterwards the old context cannot touch the call.
func (c *canceller) release() {
	if c.done != nil && !c.stop() {
		<-c.fired
		c.call.SetTerminated(false)
	}
	*c = canceller{}
}
