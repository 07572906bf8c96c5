package onnxrt

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
)

// children tracks what was made from a native object, and so must be closed before it.
// The zero value is ready to use.
type children struct {
	// busy is shared while a child is made, and exclusive while all are closed.
	busy   sync.RWMutex
	closed bool

	mu   sync.Mutex
	open map[io.Closer]struct{}
}

// adopt runs create, unless the parent is closed, and tracks its result.
func adopt[T io.Closer](c *children, create func() (T, error)) (child T, err error) {
	c.busy.RLock()
	defer c.busy.RUnlock()
	if c.closed {
		return child, ErrClosed
	}
	if child, err = create(); err != nil {
		return child, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = make(map[io.Closer]struct{})
	}
	c.open[child] = struct{}{}
	return child, nil
}

// forget is for a child to call once it has released everything.
func (c *children) forget(child io.Closer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, child)
}

// close closes the children and then releases the parent. Later calls wait for that and do nothing.
func (c *children) close(release func() error) error {
	c.busy.Lock()
	defer c.busy.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.open))
	c.mu.Unlock()
	var err error
	for _, child := range open {
		err = errors.Join(err, child.Close())
	}
	return errors.Join(err, release())
}
