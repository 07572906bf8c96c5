// GCC for Windows aligns its stack to 16 bytes, and yet moves wider vectors there with instructions
// that need more (GCC bug 54412). These macros make the assembler emit the unaligned forms, which are
// as fast. Cgo refuses the assembler's own flag for that.
#pragma once

#if defined(_WIN32) && !defined(__clang__)
#define RESPELL(aligned, unaligned) __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm")
RESPELL(vmovaps, vmovups);
RESPELL(vmovapd, vmovupd);
RESPELL(vmovdqa, vmovdqu);
RESPELL(vmovdqa32, vmovdqu32);
RESPELL(vmovdqa64, vmovdqu64);
#endif
