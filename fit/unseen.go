package fit

import (
	"encoding/json"
	"maps"
	"sync"
)

// unseenCounts counts, by column, the cells whose category the schema lacks. It has a lock of its
// own, because predictions add to it.
type unseenCounts struct {
	mu     sync.Mutex
	counts map[string]int64
	// untold lists the columns that have had their first such cell since the last call of news.
	untold []string
}

func (u *unseenCounts) add(column string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts == nil {
		u.counts = map[string]int64{}
	}
	if u.counts[column]++; u.counts[column] == 1 {
		u.untold = append(u.untold, column)
	}
}

func (u *unseenCounts) news() (columns []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	columns, u.untold = u.untold, nil
	return columns
}

func (u *unseenCounts) byColumn() map[string]int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	counts := map[string]int64{}
	maps.Copy(counts, u.counts)
	return counts
}

func (u *unseenCounts) MarshalJSON() ([]byte, error) { return json.Marshal(u.byColumn()) }

func (u *unseenCounts) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &u.counts) }
