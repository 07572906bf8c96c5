//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

// Eight weights fill two neighbouring registers, named by the number of the first. BOTH applies an
// operation to two such pairs, and EACH to a pair and one register.
#define BOTH(op, d, n, m) op(d, n, m); op((d+1), (n+1), (m+1))
#define EACH(op, d, n, m) op(d, n, m); op((d+1), (n+1), m)

// These registers serve both descendAssembly and kalmanAssembly. J, END, AT and STRIDE count bytes.
#define VALUE R1
#define GRADIENT R2
#define MEAN R3
#define STRIDE R4
#define FIRST R5
#define LAST R6
#define J R7
#define END R8
#define AT R9
#define COMPONENT R10
#define ADDRESS R11
#define SLOPE R20
#define SUM 0
#define LEAK 24
#define GAIN 25
#define RELAX 26
#define PRIOR 27
#define TINY_STATE 28
#define TINY_GRADIENT 29
#define ONE 30

// LOAD_SUBWEIGHTS fills those registers from the Subweights at R0.
#define LOAD_SUBWEIGHTS \
	MOVD  Subweights_Value(R0), VALUE       \
	MOVD  Subweights_Gradient(R0), GRADIENT \
	MOVD  Subweights_Mean(R0), MEAN         \
	MOVD  Subweights_Stride(R0), STRIDE     \
	MOVD  Subweights_Components(R0), FIRST  \
	MOVD  Subweights_Components+8(R0), R12  \
	SUB   $1, R12                           \
	MOVD  $Component__size, LAST            \
	MADD  R12, FIRST, LAST, LAST            \
	LSL   $2, STRIDE                        \
	LSL   $2, J                             \
	LSL   $2, END                           \
	MOVD  $·kalmanLimits(SB), ADDRESS       \
	VLD3R (ADDRESS), [V28.S4, V29.S4, V30.S4]

// NEXT_COMPONENT spreads a Component's four fields over LEAK, GAIN, RELAX and PRIOR.
#define NEXT_COMPONENT VLD4R.P 16(COMPONENT), [V24.S4, V25.S4, V26.S4, V27.S4]

// ZERO_BELOW clears the lanes of pair 4 whose size is under limit. It overwrites pair 2.
#define ZERO_BELOW(limit) FLUSH4S(4, limit, 2); FLUSH4S(5, limit, 3)

// LOAD_MEAN leaves this component's means in pair 4, and adds their product with a pair to its slope.
#define LOAD_MEAN(gradient) \
	ADD    AT, MEAN, ADDRESS         \
	PRFM   256(ADDRESS), PSTL1KEEP   \
	VLD1   (ADDRESS), [V4.S4, V5.S4] \
	VLD1   (SLOPE), [V2.S4, V3.S4]   \
	FMUL4S(31, gradient, 4)          \
	FADD4S(2, 2, 31)                 \
	FMUL4S(31, (gradient+1), 5)      \
	FADD4S(3, 3, 31)                 \
	VST1.P [V2.S4, V3.S4], 32(SLOPE)

// MOVE_MEAN follows LOAD_MEAN. It takes pair 2 from this component's means, lets them decay and adds them to SUM.
#define MOVE_MEAN \
	BOTH(FSUB4S, 4, 4, 2)          \
	EACH(FMUL4S, 2, 4, LEAK)       \
	BOTH(FSUB4S, 4, 4, 2)          \
	ZERO_BELOW(TINY_STATE)         \
	VST1 [V4.S4, V5.S4], (ADDRESS) \
	BOTH(FADD4S, SUM, SUM, 4)

#define CLEAR(low, high) VMOVI $0, low.B16; VMOVI $0, high.B16

// func descendAssembly(s *Subweights, start, end int, slopes *Lanes)
TEXT ·descendAssembly(SB), NOSPLIT, $0-32
	MOVD s+0(FP), R0
	MOVD start+8(FP), J
	MOVD end+16(FP), END
	LOAD_SUBWEIGHTS

weights:
	ADD  J, GRADIENT, ADDRESS
	VLD1 (ADDRESS), [V6.S4, V7.S4]
	CLEAR(V0, V1)
	MOVD slopes+24(FP), SLOPE
	MOVD J, AT
	MOVD FIRST, COMPONENT

components:
	NEXT_COMPONENT
	LOAD_MEAN(6)
	EACH(FMUL4S, 2, 6, GAIN)
	MOVE_MEAN
	ADD STRIDE, AT
	CMP LAST, COMPONENT
	BLS components

	ADD  J, VALUE, ADDRESS
	VST1 [V0.S4, V1.S4], (ADDRESS)
	ADD  $32, J
	CMP  END, J
	BLT  weights
	RET

// MEASURE_TWO adds the terms of two weights, widened from registers x and v, to two sums.
#define MEASURE_TWO(widen, x, v, weighted, squares) \
	widen(4, x)                   \
	widen(5, v)                   \
	FMUL2D(4, 4, 4)               \
	FMUL2D(5, 5, 4)               \
	FADD2D(weighted, weighted, 5) \
	FADD2D(squares, squares, 4)

// func measureAssembly(gradient, variance *float32, n int, lanes *[2][8]float64)
TEXT ·measureAssembly(SB), NOSPLIT, $0-32
	MOVD gradient+0(FP), R0
	MOVD variance+8(FP), R1
	MOVD n+16(FP), R2
	MOVD lanes+24(FP), R3
	CLEAR(V16, V17)
	CLEAR(V18, V19)
	CLEAR(V20, V21)
	CLEAR(V22, V23)

loop:
	VLD1.P 32(R0), [V0.S4, V1.S4]
	VLD1.P 32(R1), [V2.S4, V3.S4]
	MEASURE_TWO(FCVTL, 0, 2, 16, 20)
	MEASURE_TWO(FCVTL2, 0, 2, 17, 21)
	MEASURE_TWO(FCVTL, 1, 3, 18, 22)
	MEASURE_TWO(FCVTL2, 1, 3, 19, 23)
	SUBS   $8, R2
	BNE    loop

	VST1.P [V16.D2, V17.D2, V18.D2, V19.D2], 64(R3)
	VST1   [V20.D2, V21.D2, V22.D2, V23.D2], (R3)
	RET

#define VARIANCE R13
#define WHOLE R14
#define SUPPLIED R15
#define RULE R19
#define VAR 6
#define STEP 8
#define FISHER 10
#define FLOOR 12
#define SHRINK 14
#define BEFORE 16
#define AFTER 18
#define GRADIENT_SCALE 20
#define FISHER_SCALE 21
#define KAPPA 22
#define DAMPING 23

// func kalmanAssembly(k *Kalman, start, end int, slopes *Lanes)
// The names follow Kalman.updateWeight.
TEXT ·kalmanAssembly(SB), NOSPLIT, $0-32
	MOVD  k+0(FP), R0
	MOVD  start+8(FP), J
	MOVD  end+16(FP), END
	LOAD_SUBWEIGHTS
	MOVD  Kalman_Variance(R0), VARIANCE
	MADD  R12, VARIANCE, STRIDE, WHOLE
	MOVD  Kalman_Fisher(R0), SUPPLIED
	MOVD  (Kalman_KalmanStep+KalmanStep_Rule)(R0), RULE
	ADD   $(Kalman_KalmanStep+KalmanStep_GradientScale), R0, ADDRESS
	VLD4R (ADDRESS), [V20.S4, V21.S4, V22.S4, V23.S4]

weights:
	ADD  J, GRADIENT, ADDRESS
	VLD1 (ADDRESS), [V4.S4, V5.S4]
	EACH(FMUL4S, 4, 4, GRADIENT_SCALE)
	ZERO_BELOW(TINY_GRADIENT)
	EACH(FMUL4S, STEP, 4, DAMPING)
	BOTH(FMUL4S, FISHER, 4, 4)
	CBZ  SUPPLIED, scale
	ADD  J, SUPPLIED, ADDRESS
	VLD1 (ADDRESS), [V10.S4, V11.S4]

scale:
	EACH(FMUL4S, FISHER, FISHER, FISHER_SCALE)
	ADD  J, WHOLE, ADDRESS
	VLD1 (ADDRESS), [V12.S4, V13.S4]
	BOTH(FMUL4S, FLOOR, FLOOR, FISHER)
	EACH(FMAX4S, FLOOR, FLOOR, KAPPA)
	EACH(FADD4S, FLOOR, FLOOR, ONE)
	FDIV4S(FLOOR, ONE, FLOOR)
	FDIV4S((FLOOR+1), ONE, (FLOOR+1))
	BOTH(FMUL4S, SHRINK, FISHER, FLOOR)
	CLEAR(V0, V1)
	CLEAR(V16, V17)
	CLEAR(V18, V19)
	MOVD slopes+24(FP), SLOPE
	MOVD J, AT
	MOVD FIRST, COMPONENT

components:
	NEXT_COMPONENT
	ADD  AT, VARIANCE, R12
	PRFM 256(R12), PSTL1KEEP
	VLD1 (R12), [V6.S4, V7.S4]
	CMP  LAST, COMPONENT
	BLS  observe
	BOTH(FSUB4S, VAR, VAR, BEFORE)

observe:
	LOAD_MEAN(STEP)
	BOTH(FADD4S, BEFORE, BEFORE, VAR)
	BOTH(FMUL4S, 2, VAR, STEP)
	MOVE_MEAN
	CMP $const_KalmanMarginal, RULE
	BNE precision
	BOTH(FMUL4S, 2, VAR, SHRINK)
	FSUB4S(2, ONE, 2)
	FSUB4S(3, ONE, 3)
	BOTH(FMAX4S, 2, 2, FLOOR)
	BOTH(FMUL4S, VAR, VAR, 2)

relax:
	EACH(FMUL4S, VAR, VAR, GAIN)
	FSUB4S(2, PRIOR, VAR)
	FSUB4S(3, PRIOR, (VAR+1))
	EACH(FMUL4S, 2, 2, RELAX)
	BOTH(FADD4S, VAR, VAR, 2)
	VST1 [V6.S4, V7.S4], (R12)
	BOTH(FADD4S, AFTER, AFTER, VAR)
	ADD  STRIDE, AT
	CMP  LAST, COMPONENT
	BLS  components

	VST1 [V18.S4, V19.S4], (R12)
	ADD  J, VALUE, ADDRESS
	VST1 [V0.S4, V1.S4], (ADDRESS)
	ADD  $32, J
	CMP  END, J
	BLT  weights
	RET

precision:
	BOTH(FMUL4S, 2, VAR, FISHER)
	EACH(FADD4S, 2, 2, ONE)
	BOTH(FDIV4S, VAR, VAR, 2)
	B relax
