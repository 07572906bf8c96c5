//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "update_amd64.h"

// ALiSE does about twice Adam's arithmetic, which at AVX2's width takes longer than its memory.
// This is the loop of update_amd64.s in AVX-512, with the same bits.

#define GAIN1         Z16
#define GAIN2         Z17
#define RATE          Z18
#define EPSILON       Z19
#define SHRINK        Z20
#define PSI_KEEP      Z21
#define PSI_GAIN      Z22
#define NO_SIGN       Z23
#define TINY_STATE    Z24
#define TINY_GRADIENT Z25
#define TRACE_KEEP    Z26
#define LEAD          Z27

#define CONSTANT(bits, register) \
	MOVL         $bits, BX \
	VPBROADCASTD BX, register

// FLUSH zeroes the lanes of x that are smaller than limit. It overwrites Z4.
#define FLUSH(x, limit) \
	VPANDD    NO_SIGN, x, Z4    \
	VCMPPS    $5, limit, Z4, K1 \
	VMOVAPS.Z x, K1, x

#define APPROACH(moment, gap, gain) \
	VMULPS  gain, gap, gap   \
	VADDPS  moment, gap, gap \
	FLUSH(gap, TINY_STATE)   \
	VMOVUPS gap, moment

// ADD_PRODUCTS adds psi*e, psi*psi and e*e of four elements to Y5, Y6 and Y7. Widening e from the
// stack saves the shuffles that widening it from its register would take.
#define ADD_PRODUCTS(offset) \
	VCVTPS2PD   offset PSI, Y2 \
	VCVTPS2PD   offset(DX), Y3 \
	VFMADD231PD Y2, Y3, Y5     \
	VFMADD231PD Y2, Y2, Y6     \
	VFMADD231PD Y3, Y3, Y7

// ADD_TO_RATE_SUM adds a*b to eight lanes, the low half first.
#define ADD_TO_RATE_SUM(sum, a, b) \
	VMULPS        a, b, Z3     \
	VADDPS        Y3, sum, sum \
	VEXTRACTF64X4 $1, Z3, Y3   \
	VADDPS        Y3, sum, sum

// func aliseWideAssembly(w, grad, m, v, psi, trace, target *float32, n int, s *AdamStep, lanes *aliseSums)
TEXT ·aliseWideAssembly(SB), NOSPLIT, $128-80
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
	VBROADCASTSS AdamStep_Gain1(DX), GAIN1
	VBROADCASTSS AdamStep_Gain2(DX), GAIN2
	VBROADCASTSS AdamStep_Lead(DX), LEAD
	VBROADCASTSS AdamStep_Rate(DX), RATE
	VBROADCASTSS AdamStep_Epsilon(DX), EPSILON
	VBROADCASTSS AdamStep_Shrink(DX), SHRINK
	VBROADCASTSS AdamStep_PsiKeep(DX), PSI_KEEP
	VBROADCASTSS AdamStep_PsiGain(DX), PSI_GAIN
	VBROADCASTSS AdamStep_TraceKeep(DX), TRACE_KEEP
	CONSTANT(NO_SIGN_BITS, NO_SIGN)
	CONSTANT(TINY_STATE_BITS, TINY_STATE)
	CONSTANT(TINY_GRADIENT_BITS, TINY_GRADIENT)
	VXORPD       Y5, Y5, Y5
	VXORPD       Y6, Y6, Y6
	VXORPD       Y7, Y7, Y7
	VXORPS       Y8, Y8, Y8
	VXORPS       Y9, Y9, Y9
	VXORPS       Y10, Y10, Y10
	LEAQ         63(SP), DX
	ANDQ         $~63, DX
	SHLQ         $2, CX
	XORQ         AX, AX

loop:
	PREFETCHT0 AHEAD GRADIENT
	PREFETCHT0 AHEAD SECOND
	PREFETCHT0 AHEAD FIRST
	PREFETCHT0 AHEAD W
	PREFETCHT0 AHEAD PSI
	VMOVUPS    GRADIENT, Z0
	FLUSH(Z0, TINY_GRADIENT)
	VMULPS     Z0, Z0, Z1
	VSUBPS     SECOND, Z1, Z1

	VMOVAPS Z1, (DX)
	ADD_PRODUCTS(0)
	ADD_PRODUCTS(16)
	ADD_PRODUCTS(32)
	ADD_PRODUCTS(48)

	VMULPS  PSI, PSI_KEEP, Z2
	VMULPS  Z1, PSI_GAIN, Z3
	VADDPS  Z3, Z2, Z2
	FLUSH(Z2, TINY_STATE)
	VMOVUPS Z2, PSI

	APPROACH(SECOND, Z1, GAIN2)
	VSUBPS  FIRST, Z0, Z0
	VMULPS  LEAD, Z0, Z3
	APPROACH(FIRST, Z0, GAIN1)
	VADDPS  Z3, Z0, Z0
	VSQRTPS Z1, Z1
	VADDPS  EPSILON, Z1, Z1
	VDIVPS  Z1, Z0, Z0
	VMULPS  RATE, Z0, Z0
	VMULPS  W, SHRINK, Z1
	VSUBPS  Z0, Z1, Z1
	FLUSH(Z1, TINY_STATE)
	VMOVUPS Z1, W
	TESTQ   R11, R11
	JZ      next

	VMOVUPS TARGET, Z1
	FLUSH(Z1, TINY_GRADIENT)
	VMOVUPS TRACE, Z2
	ADD_TO_RATE_SUM(Y8, Z1, Z2)
	ADD_TO_RATE_SUM(Y9, Z1, Z1)
	ADD_TO_RATE_SUM(Y10, Z2, Z2)
	VMULPS  TRACE_KEEP, Z2, Z2
	VADDPS  Z0, Z2, Z2
	FLUSH(Z2, TINY_GRADIENT)
	VMOVUPS Z2, TRACE

next:
	ADDQ $64, AX
	CMPQ AX, CX
	JB   loop

	VMOVUPD Y5, (R13)
	VMOVUPD Y6, 32(R13)
	VMOVUPD Y7, 64(R13)
	VMOVUPS Y8, aliseSums_rate(R13)
	VMOVUPS Y9, (aliseSums_rate+32)(R13)
	VMOVUPS Y10, (aliseSums_rate+64)(R13)
	VZEROUPPER
	RET
