//go:build !purego

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

// Each pointer moves on when its vector is stored. R5 counts the elements that are left.
#define W        R0
#define GRADIENT R1
#define FIRST    R2
#define SECOND   R3
#define PSI      R4
#define TRACE    R10
#define TARGET   R11

#define LEAD     15
#define GAIN1    16
#define GAIN2    17
#define RATE     18
#define EPSILON  19
#define SHRINK   20
#define PSI_KEEP 21
#define PSI_GAIN 22
#define TRACE_KEEP 23

#define FLUSH(x)          FLUSH4S(x, 30, 7)
#define FLUSH_GRADIENT(x) FLUSH4S(x, 31, 7)

#define LOAD_LIMITS \
	MOVW $0x09800000, R7 \
	VDUP R7, V30.S4      \
	MOVW $0x24800000, R7 \
	VDUP R7, V31.S4

// BROADCAST fills a register with a field of the step that R6 points to.
#define BROADCAST(field, register) \
	MOVWU field(R6), R7 \
	VDUP  R7, register.S4

#define LOAD_ADAM_STEP \
	LOAD_LIMITS                      \
	BROADCAST(AdamStep_Lead, V15)    \
	BROADCAST(AdamStep_Gain1, V16)   \
	BROADCAST(AdamStep_Gain2, V17)   \
	BROADCAST(AdamStep_Rate, V18)    \
	BROADCAST(AdamStep_Epsilon, V19) \
	BROADCAST(AdamStep_Shrink, V20)

// SQUARED_GAP leaves g in V0, g*g - v in V1, and v in V2.
#define SQUARED_GAP \
	VLD1.P 16(GRADIENT), [V0.S4] \
	VLD1   (SECOND), [V2.S4]     \
	FLUSH_GRADIENT(0)            \
	FMUL4S(1, 0, 0)              \
	FSUB4S(1, 1, 2)

#define APPROACH(moment, gap, gain) \
	FMUL4S(gap, gap, gain)      \
	FADD4S(moment, moment, gap) \
	FLUSH(moment)

// ADAM_MOVE follows SQUARED_GAP, and updates both moments and the weights. It leaves the descent in V3.
#define ADAM_MOVE \
	VLD1   (FIRST), [V3.S4]    \
	VLD1   (W), [V4.S4]        \
	APPROACH(2, 1, GAIN2)      \
	FSUB4S(0, 0, 3)            \
	FMUL4S(5, 0, LEAD)         \
	APPROACH(3, 0, GAIN1)      \
	VST1.P [V2.S4], 16(SECOND) \
	VST1.P [V3.S4], 16(FIRST)  \
	FADD4S(3, 3, 5)            \
	FSQRT4S(2, 2)              \
	FADD4S(2, 2, EPSILON)      \
	FDIV4S(3, 3, 2)            \
	FMUL4S(3, 3, RATE)         \
	FMUL4S(4, 4, SHRINK)       \
	FSUB4S(4, 4, 3)            \
	FLUSH(4)                   \
	VST1.P [V4.S4], 16(W)

// func adamWAssembly(w, grad, m, v *float32, n int, s *AdamStep)
TEXT ·adamWAssembly(SB), NOSPLIT, $0-48
	MOVD w+0(FP), W
	MOVD grad+8(FP), GRADIENT
	MOVD m+16(FP), FIRST
	MOVD v+24(FP), SECOND
	MOVD n+32(FP), R5
	MOVD s+40(FP), R6
	LOAD_ADAM_STEP

loop:
	SQUARED_GAP
	ADAM_MOVE
	SUBS $4, R5
	BNE  loop
	RET

// ADD_PRODUCTS adds psi*e, psi*psi and e*e to a, h and q, from psi in V5 and e in V6.
#define ADD_PRODUCTS(a, h, q) \
	VFMLA V5.D2, V6.D2, a.D2 \
	VFMLA V5.D2, V5.D2, h.D2 \
	VFMLA V6.D2, V6.D2, q.D2

// ADD_TO_RATE_SUM adds a*b to the four lanes in sum, and swaps them with the other four, whose turn is next.
#define ADD_TO_RATE_SUM(sum, other, a, b) \
	FMUL4S(5, a, b)                   \
	FADD4S(5, sum, 5)                 \
	MOV16B(sum, other)                \
	MOV16B(other, 5)

// func aliseAssembly(w, grad, m, v, psi, trace, target *float32, n int, s *AdamStep, lanes *aliseSums)
TEXT ·aliseAssembly(SB), NOSPLIT, $0-80
	MOVD w+0(FP), W
	MOVD grad+8(FP), GRADIENT
	MOVD m+16(FP), FIRST
	MOVD v+24(FP), SECOND
	MOVD psi+32(FP), PSI
	MOVD trace+40(FP), TRACE
	MOVD target+48(FP), TARGET
	MOVD n+56(FP), R5
	MOVD s+64(FP), R6
	LOAD_ADAM_STEP
	BROADCAST(AdamStep_PsiKeep, V21)
	BROADCAST(AdamStep_PsiGain, V22)
	BROADCAST(AdamStep_TraceKeep, V23)
	MOVD lanes+72(FP), R8
	ADD  $aliseSums_rate, R8, R12
	ADD  $48, R12, R13
	VLD1 (R12), [V8.S4, V9.S4, V10.S4]
	VLD1 (R13), [V11.S4, V12.S4, V13.S4]
	ADD  $48, R8, R9
	VLD1 (R8), [V24.D2, V25.D2, V26.D2]
	VLD1 (R9), [V27.D2, V28.D2, V29.D2]

loop:
	SQUARED_GAP

	VLD1 (PSI), [V3.S4]
	FCVTL(5, 3)
	FCVTL(6, 1)
	ADD_PRODUCTS(V24, V26, V28)
	FCVTL2(5, 3)
	FCVTL2(6, 1)
	ADD_PRODUCTS(V25, V27, V29)

	FMUL4S(3, 3, PSI_KEEP)
	FMUL4S(5, 1, PSI_GAIN)
	FADD4S(3, 3, 5)
	FLUSH(3)
	VST1.P [V3.S4], 16(PSI)

	ADAM_MOVE
	CBZ TRACE, next

	VLD1.P 16(TARGET), [V1.S4]
	FLUSH_GRADIENT(1)
	VLD1   (TRACE), [V2.S4]
	ADD_TO_RATE_SUM(8, 9, 1, 2)
	ADD_TO_RATE_SUM(10, 11, 1, 1)
	ADD_TO_RATE_SUM(12, 13, 2, 2)
	FMUL4S(2, 2, TRACE_KEEP)
	FADD4S(2, 2, 3)
	FLUSH_GRADIENT(2)
	VST1.P [V2.S4], 16(TRACE)

next:
	SUBS $4, R5
	BNE  loop

	VST1 [V24.D2, V25.D2, V26.D2], (R8)
	VST1 [V27.D2, V28.D2, V29.D2], (R9)
	VST1 [V8.S4, V9.S4, V10.S4], (R12)
	VST1 [V11.S4, V12.S4, V13.S4], (R13)
	RET

// func sgdAssembly(w, grad, velocity *float32, n int, s *SGDStep)
TEXT ·sgdAssembly(SB), NOSPLIT, $0-40
	MOVD w+0(FP), W
	MOVD grad+8(FP), GRADIENT
	MOVD velocity+16(FP), FIRST
	MOVD n+24(FP), R5
	MOVD s+32(FP), R6
	LOAD_LIMITS
	BROADCAST(SGDStep_Momentum, V16)
	BROADCAST(SGDStep_WeightDecay, V17)
	BROADCAST(SGDStep_GradientRate, V18)
	BROADCAST(SGDStep_VelocityRate, V19)

loop:
	VLD1.P 16(GRADIENT), [V0.S4]
	VLD1   (FIRST), [V1.S4]
	VLD1   (W), [V2.S4]
	FMUL4S(3, 2, 17)
	FADD4S(0, 0, 3)
	FLUSH(0)

	FMUL4S(1, 1, 16)
	FADD4S(1, 1, 0)
	FLUSH(1)
	VST1.P [V1.S4], 16(FIRST)

	FMUL4S(0, 0, 18)
	FMUL4S(1, 1, 19)
	FADD4S(0, 0, 1)
	FSUB4S(2, 2, 0)
	FLUSH(2)
	VST1.P [V2.S4], 16(W)

	SUBS $4, R5
	BNE  loop
	RET
