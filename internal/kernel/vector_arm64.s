//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"

// ADD_SQUARES adds the squares of register x's four lanes to the float64 pairs low and high.
#define ADD_SQUARES(x, low, high) \
	FCVTL(4, x)                \
	FCVTL2(5, x)               \
	VFMLA V4.D2, V4.D2, low.D2 \
	VFMLA V5.D2, V5.D2, high.D2

// func sumSquaresAssembly(x *float32, n int, lanes *[16]float64)
TEXT ·sumSquaresAssembly(SB), NOSPLIT, $0-24
	MOVD   x+0(FP), R0
	MOVD   n+8(FP), R1
	MOVD   lanes+16(FP), R2
	ADD    $64, R2, R3
	VLD1   (R2), [V16.D2, V17.D2, V18.D2, V19.D2]
	VLD1   (R3), [V20.D2, V21.D2, V22.D2, V23.D2]

loop:
	VLD1.P 64(R0), [V0.S4, V1.S4, V2.S4, V3.S4]
	ADD_SQUARES(0, V16, V17)
	ADD_SQUARES(1, V18, V19)
	ADD_SQUARES(2, V20, V21)
	ADD_SQUARES(3, V22, V23)
	SUBS   $16, R1
	BNE    loop

	VST1 [V16.D2, V17.D2, V18.D2, V19.D2], (R2)
	VST1 [V20.D2, V21.D2, V22.D2, V23.D2], (R3)
	RET

// func dotAssembly(x, y *float32, n int, lanes *Lanes)
TEXT ·dotAssembly(SB), NOSPLIT, $0-32
	MOVD x+0(FP), R0
	MOVD y+8(FP), R1
	MOVD n+16(FP), R2
	MOVD lanes+24(FP), R3
	VEOR V16.B16, V16.B16, V16.B16
	VEOR V17.B16, V17.B16, V17.B16
	VEOR V18.B16, V18.B16, V18.B16
	VEOR V19.B16, V19.B16, V19.B16

loop:
	VLD1.P 64(R0), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1.P 64(R1), [V4.S4, V5.S4, V6.S4, V7.S4]
	FMUL4S(0, 0, 4)
	FMUL4S(1, 1, 5)
	FMUL4S(2, 2, 6)
	FMUL4S(3, 3, 7)
	FADD4S(16, 16, 0)
	FADD4S(17, 17, 1)
	FADD4S(18, 18, 2)
	FADD4S(19, 19, 3)
	SUBS   $16, R2
	BNE    loop

	FADD4S(16, 16, 18)
	FADD4S(17, 17, 19)
	VST1 [V16.S4, V17.S4], (R3)
	RET

// func scaleAssembly(x *float32, n int, a float32)
TEXT ·scaleAssembly(SB), NOSPLIT, $0-20
	MOVD  x+0(FP), R0
	MOVD  n+8(FP), R1
	FMOVS a+16(FP), F16
	VDUP  V16.S[0], V16.S4

loop:
	VLD1   (R0), [V0.S4, V1.S4, V2.S4, V3.S4]
	FMUL4S(0, 0, 16)
	FMUL4S(1, 1, 16)
	FMUL4S(2, 2, 16)
	FMUL4S(3, 3, 16)
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R0)
	SUBS   $16, R1
	BNE    loop
	RET

// func addScaledAssembly(dst, x *float32, n int, a float32)
TEXT ·addScaledAssembly(SB), NOSPLIT, $0-28
	MOVD  dst+0(FP), R0
	MOVD  x+8(FP), R1
	MOVD  n+16(FP), R2
	FMOVS a+24(FP), F16
	VDUP  V16.S[0], V16.S4

loop:
	VLD1.P 64(R1), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1   (R0), [V4.S4, V5.S4, V6.S4, V7.S4]
	FMUL4S(0, 0, 16)
	FMUL4S(1, 1, 16)
	FMUL4S(2, 2, 16)
	FMUL4S(3, 3, 16)
	FADD4S(4, 4, 0)
	FADD4S(5, 5, 1)
	FADD4S(6, 6, 2)
	FADD4S(7, 7, 3)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(R0)
	SUBS   $16, R2
	BNE    loop
	RET
