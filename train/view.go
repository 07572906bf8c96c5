package train

import (
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// view is all that a prediction reads: the live state, or a published copy of it.
type view struct {
	values     []float32 // laid out like the arena, without its tables
	statistics *statisticSet
	scaler     *scaler
	// readers counts the predictions in progress. The gate's mu guards it.
	readers int
}

// copyOf makes v a copy of the live state, in the memory that v already has.
func (v *view) copyOf(live *view) {
	if v.values == nil {
		v.scaler = &scaler{}
		v.statistics = &statisticSet{model: live.statistics.model, config: live.statistics.config}
	}
	if v.values == nil || len(v.values) != len(live.values) {
		v.values = alignedFloats(len(live.values))
	}
	copy(v.values, live.values)
	v.scaler.copyOf(live.scaler)
	for i, s := range live.statistics.all() {
		if i == len(v.statistics.list) {
			v.statistics.list = append(v.statistics.list, &statistic{})
		}
		own := v.statistics.list[i]
		own.name, own.value = s.name, append(own.value[:0], s.value...)
	}
}

// copyOf takes the committed scales, which are enough for predictions.
func (s *scaler) copyOf(live *scaler) {
	s.settings = live.settings
	s.active = slices.Grow(s.active[:0], len(live.active))[:len(live.active)]
	for i, from := range live.active {
		if s.active[i] == nil {
			s.active[i] = &scaledTensor{}
		}
		own := s.active[i]
		own.batchName, own.spec, own.axis, own.settings = from.batchName, from.spec, from.axis, from.settings
		own.features = from.features.Committed(own.features)
	}
}

// maxSpareViews is enough for a steady stream of updates to allocate nothing.
const maxSpareViews = 2

// gate guards the live state as its RWMutex does, and lets predictions go round it.
//
// Predictions read the live state until one of them meets a change. From then on every change ends
// by publishing a copy, and they read that, so neither side waits for the other.
type gate struct {
	sync.RWMutex
	live *view
	// brief keeps a copy only until the change is over, which suits many small trainers.
	brief bool
	// yields says that the change in progress leaves a core to predictions.
	yields bool

	mu                   sync.Mutex
	changing, overlapped bool
	published            *view
	spares               []*view
}

// borrow returns the state as the last finished change left it. The caller gives it back.
func (g *gate) borrow() *view {
	g.mu.Lock()
	v := g.published
	if v == nil {
		v, g.overlapped = g.live, g.overlapped || g.changing
	}
	v.readers++
	g.mu.Unlock()
	if v == g.live {
		g.RLock()
	}
	return v
}

func (g *gate) giveBack(v *view) {
	if v == g.live {
		g.RUnlock()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	v.readers--
	g.recycle(v)
}

// Lock begins a change. The caller holds the learning lock.
func (g *gate) Lock() {
	g.mu.Lock()
	g.changing, g.overlapped = true, g.overlapped || g.live.readers > 0
	needsCopy := g.overlapped && g.published == nil
	if g.yields = g.overlapped; g.yields {
		kernel.Yielding.Add(1)
	}
	g.mu.Unlock()
	if needsCopy {
		g.publish()
	}
	g.RWMutex.Lock()
}

// Unlock ends a change. Every prediction that starts afterwards sees it.
func (g *gate) Unlock() {
	if g.yields {
		kernel.Yielding.Add(-1)
	}
	g.mu.Lock()
	if g.changing = false; g.brief {
		g.overlapped, g.published = false, nil
	}
	needsCopy := g.overlapped
	g.mu.Unlock()
	if needsCopy {
		g.publish()
	}
	g.RWMutex.Unlock()
}

func (g *gate) publish() {
	var v *view
	g.mu.Lock()
	if last := len(g.spares) - 1; last >= 0 {
		v, g.spares = g.spares[last], g.spares[:last]
	} else {
		v = &view{}
	}
	g.mu.Unlock()
	v.copyOf(g.live)
	g.mu.Lock()
	defer g.mu.Unlock()
	if v, g.published = g.published, v; v != nil {
		g.recycle(v)
	}
}

func (g *gate) recycle(v *view) {
	if v.readers == 0 && v != g.live && v != g.published && !g.brief && len(g.spares) < maxSpareViews {
		g.spares = append(g.spares, v)
	}
}
