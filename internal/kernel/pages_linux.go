package kernel

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// UseHugePages asks for huge pages under vectors that are read in no order. Finding a small page takes
// several times as long as reading a row from it. A system that declines is only slower.
func UseHugePages[T float32 | float64](vectors ...[]T) {
	const hugePage = 2 << 20
	for _, vector := range vectors {
		start := unsafe.Pointer(unsafe.SliceData(vector))
		memory := unsafe.Slice((*byte)(start), len(vector)*int(unsafe.Sizeof(vector[0])))
		memory = memory[min(int(-uintptr(start)%hugePage), len(memory)):]
		if memory = memory[:len(memory)/hugePage*hugePage]; len(memory) > 0 {
			_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // for pages that are still to come
			_ = unix.Madvise(memory, unix.MADV_COLLAPSE) // for those that are in use
		}
	}
}
