package store

import "math/bits"

// bitset marks rows at one bit each, so that it stays small for data that does not fit in memory.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func fullBitset(size int) bitset {
	b := newBitset(size)
	for i := range b {
		b[i] = ^uint64(0)
	}
	return b
}

func (b bitset) has(i int) bool { return b[i/64]>>(i%64)&1 == 1 }
func (b bitset) add(i int)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) remove(i int)   { b[i/64] &^= 1 << (i % 64) }

// count returns how many rows from start up to end are marked.
func (b bitset) count(start, end int) int {
	n := 0
	for i := start; i < end; {
		span := min(64-i%64, end-i)
		n += bits.OnesCount64(b[i/64] >> (i % 64) << (64 - span))
		i += span
	}
	return n
}
