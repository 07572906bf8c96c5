//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "update_amd64.h"

#define GAIN1   Y8
#define GAIN2   Y9
#define RATE    Y10
#define EPSILON Y11
#define SHRINK  Y12
#define NO_SIGN Y15

#define EIGHT_OF(name, bits) \
	DATA  name+0(SB)/8, $(bits<<32|bits)  \
	DATA  name+8(SB)/8, $(bits<<32|bits)  \
	DATA  name+16(SB)/8, $(bits<<32|bits) \
	DATA  name+24(SB)/8, $(bits<<32|bits) \
	GLOBL name(SB), RODATA|NOPTR, $32

EIGHT_OF(noSign<>, NO_SIGN_BITS)
EIGHT_OF(tinyState<>, TINY_STATE_BITS)
EIGHT_OF(tinyGradient<>, TINY_GRADIENT_BITS)

// FLUSH zeroes the lanes of x that are smaller than limit. It overwrites Y4.
#define FLUSH(x, limit) \
	VANDPS NO_SIGN, x, Y4        \
	VCMPPS $5, limit(SB), Y4, Y4 \
	VANDPS Y4, x, x

#define LOAD_ADAM_STEP(s) \
	VBROADCASTSS AdamStep_Gain1(s), GAIN1     \
	VBROADCASTSS AdamStep_Gain2(s), GAIN2     \
	VBROADCASTSS AdamStep_Rate(s), RATE       \
	VBROADCASTSS AdamStep_Epsilon(s), EPSILON \
	VBROADCASTSS AdamStep_Shrink(s), SHRINK   \
	VMOVUPS      noSign<>(SB), NO_SIGN

// SQUARED_GAP leaves g in Y0, and g*g - v in Y1.
#define SQUARED_GAP \
	PREFETCHT0 AHEAD GRADIENT \
	PREFETCHT0 AHEAD SECOND   \
	PREFETCHT0 AHEAD FIRST    \
	PREFETCHT0 AHEAD W        \
	VMOVUPS    GRADIENT, Y0   \
	FLUSH(Y0, tinyGradient<>) \
	VMULPS     Y0, Y0, Y1     \
	VSUBPS     SECOND, Y1, Y1

// APPROACH moves a moment by gain*gap, and leaves its new value in gap.
#define APPROACH(moment, gap, gain) \
	VMULPS  gain, gap, gap   \
	VADDPS  moment, gap, gap \
	FLUSH(gap, tinyState<>)  \
	VMOVUPS gap, moment

// ADAM_MOVE follows SQUARED_GAP, and updates both moments and the weights. It leaves the descent in Y0.
#define ADAM_MOVE \
	APPROACH(SECOND, Y1, GAIN2)        \
	VSUBPS       FIRST, Y0, Y0         \
	VBROADCASTSS AdamStep_Lead(DX), Y3 \
	VMULPS       Y0, Y3, Y3            \
	APPROACH(FIRST, Y0, GAIN1)         \
	VADDPS       Y3, Y0, Y0            \
	VSQRTPS      Y1, Y1                \
	VADDPS       EPSILON, Y1, Y1       \
	VDIVPS       Y1, Y0, Y0            \
	VMULPS       RATE, Y0, Y0          \
	VMULPS       W, SHRINK, Y1         \
	VSUBPS       Y0, Y1, Y1            \
	FLUSH(Y1, tinyState<>)             \
	VMOVUPS      Y1, W

// func adamWAssembly(w, grad, m, v *float32, n int, s *AdamStep)
TEXT ·adamWAssembly(SB), NOSPLIT, $0-48
	MOVQ w+0(FP), DI
	MOVQ grad+8(FP), SI
	MOVQ m+16(FP), R8
	MOVQ v+24(FP), R9
	MOVQ n+32(FP), CX
	MOVQ s+40(FP), DX
	LOAD_ADAM_STEP(DX)
	SHLQ $2, CX
	XORQ AX, AX

loop:
	SQUARED_GAP
	ADAM_MOVE
	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop

	VZEROUPPER
	RET

// ADD_PRODUCTS adds psi*e, psi*psi and e*e to Y5, Y6 and Y7. Both hold four float64s.
#define ADD_PRODUCTS(psi, e) \
	VFMADD231PD psi, e, Y5   \
	VFMADD231PD psi, psi, Y6 \
	VFMADD231PD e, e, Y7

// ADD_TO_RATE_SUM adds a*b to one of the rate's sums, which stay in memory for want of registers.
#define ADD_TO_RATE_SUM(index, a, b) \
	VMULPS  a, b, Y3                               \
	VADDPS  (aliseSums_rate+32*index)(R13), Y3, Y3 \
	VMOVUPS Y3, (aliseSums_rate+32*index)(R13)

// func aliseAssembly(w, grad, m, v, psi, trace, target *float32, n int, s *AdamStep, lanes *aliseSums)
TEXT ·aliseAssembly(SB), NOSPLIT, $0-80
	MOVQ         w+0(FP), DI
	MOVQ         grad+8(FP), SI
	MOVQ         m+16(FP), R8
	MOVQ         v+24(FP), R9
	MOVQ         psi+32(FP), R10
	MOVQ         trace+40(FP), R11
	MOVQ         target+48(FP), R12
	MOVQ         n+56(FP), CX
	MOVQ         s+64(FP), DX
	MOVQ         lanes+72(FP), R13
	LOAD_ADAM_STEP(DX)
	VBROADCASTSS AdamStep_PsiKeep(DX), Y13
	VBROADCASTSS AdamStep_PsiGain(DX), Y14
	VXORPD       Y5, Y5, Y5
	VXORPD       Y6, Y6, Y6
	VXORPD       Y7, Y7, Y7
	SHLQ         $2, CX
	XORQ         AX, AX

loop:
	PREFETCHT0 AHEAD PSI
	SQUARED_GAP

	VCVTPS2PD    PSI, Y2
	VCVTPS2PD    X1, Y3
	ADD_PRODUCTS(Y2, Y3)
	VCVTPS2PD    16 PSI, Y2
	VEXTRACTF128 $1, Y1, X3
	VCVTPS2PD    X3, Y3
	ADD_PRODUCTS(Y2, Y3)

	VMULPS  PSI, Y13, Y2
	VMULPS  Y1, Y14, Y3
	VADDPS  Y3, Y2, Y2
	FLUSH(Y2, tinyState<>)
	VMOVUPS Y2, PSI

	ADAM_MOVE
	TESTQ R11, R11
	JZ    next

	VMOVUPS      TARGET, Y1
	FLUSH(Y1, tinyGradient<>)
	VMOVUPS      TRACE, Y2
	ADD_TO_RATE_SUM(0, Y1, Y2)
	ADD_TO_RATE_SUM(1, Y1, Y1)
	ADD_TO_RATE_SUM(2, Y2, Y2)
	VBROADCASTSS AdamStep_TraceKeep(DX), Y1
	VMULPS       Y1, Y2, Y2
	VADDPS       Y0, Y2, Y2
	FLUSH(Y2, tinyGradient<>)
	VMOVUPS      Y2, TRACE

next:
	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop

	VMOVUPD Y5, (R13)
	VMOVUPD Y6, 32(R13)
	VMOVUPD Y7, 64(R13)
	VZEROUPPER
	RET

// func sgdAssembly(w, grad, velocity *float32, n int, s *SGDStep)
TEXT ·sgdAssembly(SB), NOSPLIT, $0-40
	MOVQ         w+0(FP), DI
	MOVQ         grad+8(FP), SI
	MOVQ         velocity+16(FP), R8
	MOVQ         n+24(FP), CX
	MOVQ         s+32(FP), DX
	VBROADCASTSS SGDStep_Momentum(DX), Y8
	VBROADCASTSS SGDStep_WeightDecay(DX), Y9
	VBROADCASTSS SGDStep_GradientRate(DX), Y10
	VBROADCASTSS SGDStep_VelocityRate(DX), Y11
	VMOVUPS      noSign<>(SB), NO_SIGN
	SHLQ         $2, CX
	XORQ         AX, AX

loop:
	PREFETCHT0 AHEAD W
	PREFETCHT0 AHEAD GRADIENT
	PREFETCHT0 AHEAD FIRST
	VMOVUPS    W, Y2
	VMULPS     Y2, Y9, Y0
	VADDPS     GRADIENT, Y0, Y0
	FLUSH(Y0, tinyState<>)

	VMULPS  FIRST, Y8, Y1
	VADDPS  Y0, Y1, Y1
	FLUSH(Y1, tinyState<>)
	VMOVUPS Y1, FIRST

	VMULPS  Y0, Y10, Y0
	VMULPS  Y1, Y11, Y1
	VADDPS  Y1, Y0, Y0
	VSUBPS  Y0, Y2, Y2
	FLUSH(Y2, tinyState<>)
	VMOVUPS Y2, W

	ADDQ $32, AX
	CMPQ AX, CX
	JB   loop

	VZEROUPPER
	RET
