package picture

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// JPEG's markers.
const (
	progressiveFrame, huffmanTables, restartInterval = 0xc2, 0xc4, 0xdd
	firstRestart, lastRestart, endOfImage            = 0xd0, 0xd7, 0xd9
	startOfScan, app1                                = 0xda, 0xe1
)

// withoutRestarts returns a progressive JPEG with no restart markers in its AC scans, or nil if it had
// none or is damaged. Package jpeg misplaces them where the colours are subsampled, as in many cameras'
// files. The coded values stay the same; they are read only to find the padding before each marker.
func withoutRestarts(file []byte) []byte {
	j := &joiner{out: bytes.Clone(file[:2])}
	joined := false
	for file = file[2:]; len(file) >= 4 && file[0] == 0xff && file[1] != endOfImage; {
		if file[1] == 0xff { // padding
			file = file[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(file[2:]))
		if end < 4 || end > len(file) {
			return nil
		}
		segment, body, rest := file[:end], file[4:end], file[end:]
		if file[1] != startOfScan {
			j.learn(file[1], body)
			j.out, file = append(j.out, segment...), rest
			continue
		}
		intervals, length := splitScan(rest)
		if file = rest[length:]; len(body) != 6 || body[3] == 0 || j.interval == 0 { // several components, or DC
			j.setInterval(j.interval)
			j.out = append(append(j.out, segment...), rest[:length]...)
			continue
		}
		j.setInterval(0)
		if j.out, joined = append(j.out, segment...), true; !j.join(body, intervals) {
			return nil
		}
	}
	if !joined {
		return nil
	}
	return append(j.out, file...)
}

// splitScan returns the coded bytes between restart markers, and the scan's length.
func splitScan(scan []byte) (intervals [][]byte, length int) {
	var coded []byte
	for ; length+1 < len(scan); length++ {
		switch b, next := scan[length], scan[length+1]; {
		case b != 0xff:
			coded = append(coded, b)
		case next == 0: // 0xff 0x00 stands for a plain 0xff
			coded, length = append(coded, b), length+1
		case next >= firstRestart && next <= lastRestart:
			intervals, coded, length = append(intervals, coded), nil, length+1
		case next != 0xff:
			return append(intervals, coded), length
		}
	}
	return append(intervals, coded), length
}

// joiner copies the bits of AC scans, as Annex G of ITU-T T.81 lays them out.
type joiner struct {
	// nonzero has, for each block of a component, a bit for each coefficient that earlier scans set.
	nonzero map[byte][]uint64
	// tables maps a Huffman code, after a leading 1, to its symbol.
	tables   [16]map[int]byte
	interval int

	in, out       []byte
	read, written int
	pending       byte
	damaged       bool
}

func (j *joiner) learn(marker byte, body []byte) {
	switch {
	case marker == restartInterval && len(body) == 2:
		j.interval = int(binary.BigEndian.Uint16(body))
	case marker == progressiveFrame && len(body) >= 9 && len(body) <= 18 && j.nonzero == nil:
		height, width := int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
		across, down := 8*int(body[7]>>4), 8*int(body[7]&15) // package jpeg wants the first component to be the finest
		j.nonzero = map[byte][]uint64{}
		for c := body[6:]; len(c) >= 3 && across*down > 0 && int64(height)*int64(width) <= maxPixels; c = c[3:] {
			j.nonzero[c[0]] = make([]uint64, (width*min(int(c[1]>>4), 4)+across-1)/across*((height*min(int(c[1]&15), 4)+down-1)/down))
		}
	case marker == huffmanTables:
		for len(body) >= 17 {
			table, symbols, code := map[int]byte{}, body[17:], 1
			for _, count := range body[1:17] {
				for code *= 2; count > 0 && len(symbols) > 0; count-- {
					table[code], symbols, code = symbols[0], symbols[1:], code+1
				}
			}
			if body[0]>>4 == 1 { // a table for AC coefficients
				j.tables[body[0]&15] = table
			}
			body = symbols
		}
	}
}

func (j *joiner) setInterval(blocks int) {
	j.out = append(j.out, 0xff, restartInterval, 0, 4, byte(blocks>>8), byte(blocks))
}

// join writes a scan's intervals end to end, and reports whether they were whole.
func (j *joiner) join(header []byte, intervals [][]byte) bool {
	blocks, table, first, last, refines := j.nonzero[header[1]], j.tables[header[2]&15], int(header[3]), int(header[4]), header[5]>>4 > 0
	if last > 63 || len(intervals) < (len(blocks)+j.interval-1)/j.interval {
		return false
	}
	ended := 0 // blocks that the last end-of-band code still covers
	for i := 0; i < len(blocks) && !j.damaged; i++ {
		if i%j.interval == 0 {
			j.in, j.read, ended = intervals[i/j.interval], 0, 0
		}
		k := first
		for ; k <= last && ended == 0; k++ {
			symbol := j.symbol(table)
			zeros, size := int(symbol>>4), int(symbol&15)
			if size == 0 && zeros < 15 {
				ended = 1<<zeros + j.copyBits(zeros)
				break
			}
			for j.copyBits(size); k <= last; k++ {
				if refines && blocks[i]>>k&1 == 1 {
					j.copyBits(1)
				} else if zeros--; zeros < 0 {
					break
				}
			}
			blocks[i] |= uint64(min(size, 1)) << k
		}
		if ended = max(ended-1, 0); refines && k <= last {
			j.copyBits(bits.OnesCount64(blocks[i] << (63 - last) >> (63 - last + k)))
		}
	}
	for j.written%8 != 0 {
		j.write(1)
	}
	return !j.damaged && len(blocks) > 0
}

func (j *joiner) symbol(table map[int]byte) byte {
	for code := 1; code < 1<<16; {
		code = code<<1 | j.copyBits(1)
		if symbol, ok := table[code]; ok {
			return symbol
		}
	}
	j.damaged = true
	return 0
}

func (j *joiner) copyBits(count int) (value int) {
	for range count {
		if j.read/8 >= len(j.in) {
			j.damaged = true
			return 0
		}
		bit := j.in[j.read/8] >> (7 - j.read%8) & 1
		j.write(bit)
		j.read, value = j.read+1, value<<1|int(bit)
	}
	return value
}

func (j *joiner) write(bit byte) {
	if j.pending, j.written = j.pending<<1|bit, j.written+1; j.written%8 == 0 {
		if j.out = append(j.out, j.pending); j.pending == 0xff {
			j.out = append(j.out, 0)
		}
	}
}
