package store

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxCounted bounds the memory of a census. Data with more different rows does not repeat by chance.
const maxCounted = 1 << 18

// each passes the selected rows to use in their stored order. The key is a hash of a row's first
// fields without their padding, and rest is one of its other fields.
func (r *Rows) each(inputs int, use func(row int, key, rest uint64)) error {
	pass, row := r.Pass(nil, 0), -1
	defer pass.Close()
	for left := r.Len(); left > 0; {
		data, rows, err := pass.Take(left)
		if err != nil {
			return err
		}
		left -= len(rows)
		for _, at := range rows {
			for row++; !r.Has(row); {
				row++
			}
			var hashes [2]uint64
			for i, f := range r.Fields {
				values := data[i][int(at)*f.Stride():][:f.Stride()]
				if f.Lengths != nil {
					values = values[:len(values)/tensor.Elements(f.Shape)*int(f.Lengths[row])]
				}
				part := &hashes[min(i/inputs, 1)]
				*part = mix(*part, xxhash.Sum64(values))
			}
			use(row, hashes[0], hashes[1])
		}
	}
	return nil
}

func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return xxhash.Sum64(both[:])
}

// group is the rows that have the same inputs.
type group struct{ first, count int }

// natural finds the inputs that repeat by nature, and not because rows were copied: those that make
// up a hundredth of the rows, and all repeats where the columns allow too few different rows to avoid them.
func (r *Rows) natural(inputs int) (map[uint64]group, error) {
	const manyCopies = 8
	groups := map[uint64]group{}
	err := r.each(inputs, func(row int, key, _ uint64) {
		if g, ok := groups[key]; ok {
			groups[key] = group{g.first, g.count + 1}
		} else if len(groups) < maxCounted {
			groups[key] = group{row, 1}
		}
	})
	total, crowded := r.Len(), false
	if err == nil && len(groups) < min(total, maxCounted) {
		crowded, err = r.crowded(inputs, groups)
	}
	maps.DeleteFunc(groups, func(_ uint64, g group) bool {
		return g.count == 1 || !crowded && (g.count < manyCopies || g.count*100 < total)
	})
	return groups, err
}

// crowded reports whether a row, made up value by value like the different rows, would probably be one
// of them. Copying or reordering rows does not change the answer.
func (r *Rows) crowded(inputs int, groups map[uint64]group) (bool, error) {
	const sampleRows, sampleBytes, valueBytes, probably = 2048, 1 << 10, 4, 0.5
	keys := slices.Sorted(maps.Keys(groups))
	keys = keys[:min(len(keys), sampleRows)]
	slices.SortFunc(keys, func(a, b uint64) int { return cmp.Compare(groups[a].first, groups[b].first) })
	different, pairs := float64(len(groups)), float64(max(len(keys)*(len(keys)-1), 1))
	matches := different
	for _, f := range r.Fields[:inputs] {
		if f.Prose || f.Stride() > sampleBytes {
			return false, nil
		}
		sample := make([]byte, len(keys)*f.Stride())
		for i, key := range keys {
			if err := f.read(sample[i*f.Stride():][:f.Stride()], groups[key].first); err != nil {
				return false, err
			}
		}
		size := max(f.Size()/tensor.Elements(f.Shape), valueBytes)
		for at := 0; at < f.Stride(); at += size {
			seen, equal := map[string]int{}, 0
			for row := range slices.Chunk(sample, f.Stride()) {
				value := string(row[at:min(at+size, len(row))])
				equal += 2 * seen[value]
				seen[value]++
			}
			matches *= 1/different + (1-1/different)*float64(equal)/pairs
		}
	}
	return matches >= probably, nil
}
