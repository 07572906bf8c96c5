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

// func aliseWideAssembly(w, grad, m, v, psi *float32, n int, s *AdamStep, lanes *[3][4]float64)
TEXT ·aliseWideAssembly(SB), NOSPLIT, $128-64
	MOVQ         w+0(FP), DI
	MOVQ         grad+8(FP), SI
	MOVQ         m+16(FP), R8
	MOVQ         v+24(FP), R9
	MOVQ         psi+32(FP), R10
	MOVQ         n+40(FP), CX
	MOVQ         s+48(FP), DX
	VBROADCASTSS AdamStep_Gain1(DX), GAIN1
	VBROADCASTSS AdamStep_Gain2(DX), GAIN2
	VBROADCASTSS AdamStep_Rate(DX), RATE
	VBROADCASTSS AdamStep_Epsilon(DX), EPSILON
	VBROADCASTSS AdamStep_Shrink(DX), SHRINK
	VBROADCASTSS AdamStep_PsiKeep(DX), PSI_KEEP
	VBROADCASTSS AdamStep_PsiGain(DX), PSI_GAIN
	CONSTANT(NO_SIGN_BITS, NO_SIGN)
	CONSTANT(TINY_STATE_BITS, TINY_STATE)
	CONSTANT(TINY_GRADIENT_BITS, TINY_GRADIENT)
	VXORPD       Y5, Y5, Y5
	VXORPD       Y6, Y6, Y6
	VXORPD       Y7, Y7, Y7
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
	APPROACH(FIRST, Z0, GAIN1)
	VSQRTPS Z1, Z1
	VADDPS  EPSILON, Z1, Z1
	VDIVPS  Z1, Z0, Z0
	VMULPS  RATE, Z0, Z0
	VMULPS  W, SHRINK, Z1
	VSUBPS  Z0, Z1, Z1
	FLUSH(Z1, TINY_STATE)
	VMOVUPS Z1, W

	ADDQ $64, AX
	CMPQ AX, CX
	JB   loop

	MOVQ    lanes+56(FP), DX
	VMOVUPD Y5, (DX)
	VMOVUPD Y6, 32(DX)
	VMOVUPD Y7, 64(DX)
	VZEROUPPER
	RET
