//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// These registers serve both descendAssembly and kalmanAssembly.
#define VALUE R8
#define GRADIENT R9
#define MEAN R10
#define STRIDE R11
#define FIRST R12
#define LAST R13
#define J SI
#define END DI
#define AT BX
#define COMPONENT CX
#define SLOPE R15
#define ABS Y14
#define TINY_STATE Y13
#define SUM Y0

// LOAD_SUBWEIGHTS fills those registers from the Subweights at AX.
#define LOAD_SUBWEIGHTS \
	MOVQ         Subweights_Value(AX), VALUE          \
	MOVQ         Subweights_Gradient(AX), GRADIENT    \
	MOVQ         Subweights_Mean(AX), MEAN            \
	MOVQ         Subweights_Stride(AX), STRIDE        \
	MOVQ         Subweights_Components(AX), FIRST     \
	MOVQ         Subweights_Components+8(AX), LAST    \
	DECQ         LAST                                 \
	IMULQ        $Component__size, LAST               \
	ADDQ         FIRST, LAST                          \
	VPCMPEQD     ABS, ABS, ABS                        \
	VPSRLD       $1, ABS, ABS                         \
	VBROADCASTSS ·kalmanLimits(SB), TINY_STATE

// ZERO_BELOW clears the lanes of x whose size is under limit.
#define ZERO_BELOW(x, limit, scratch) \
	VANDPS ABS, x, scratch                \
	VCMPPS $0x15, limit, scratch, scratch \
	VANDPS scratch, x, x

// LOAD_MEAN leaves this component's means in Y3, and adds their product with gradient to its slope.
#define LOAD_MEAN(gradient) \
	PREFETCHT0 512(MEAN)(AT*4)  \
	VMOVUPS    (MEAN)(AT*4), Y3 \
	VMULPS     Y3, gradient, Y2 \
	VADDPS     (SLOPE), Y2, Y2  \
	VMOVUPS    Y2, (SLOPE)      \
	ADDQ       $32, SLOPE

// MOVE_MEAN follows LOAD_MEAN. It takes Y2 from this component's means, lets them decay and adds them to SUM.
#define MOVE_MEAN \
	VSUBPS       Y2, Y3, Y3                    \
	VBROADCASTSS Component_Leak(COMPONENT), Y2 \
	VMULPS       Y3, Y2, Y2                    \
	VSUBPS       Y2, Y3, Y3                    \
	ZERO_BELOW(Y3, TINY_STATE, Y2)             \
	VMOVUPS      Y3, (MEAN)(AT*4)              \
	VADDPS       Y3, SUM, SUM

// func descendAssembly(s *Subweights, start, end int, slopes *Lanes)
TEXT ·descendAssembly(SB), NOSPLIT, $0-32
	MOVQ s+0(FP), AX
	MOVQ start+8(FP), J
	MOVQ end+16(FP), END
	LOAD_SUBWEIGHTS

weights:
	VMOVUPS (GRADIENT)(J*4), Y1
	VXORPS  SUM, SUM, SUM
	MOVQ    J, AT
	MOVQ    FIRST, COMPONENT
	MOVQ    slopes+24(FP), SLOPE

components:
	LOAD_MEAN(Y1)
	VBROADCASTSS Component_Gain(COMPONENT), Y2
	VMULPS       Y1, Y2, Y2
	MOVE_MEAN
	ADDQ         STRIDE, AT
	ADDQ         $Component__size, COMPONENT
	CMPQ         COMPONENT, LAST
	JLS          components

	VMOVUPS SUM, (VALUE)(J*4)
	ADDQ    $8, J
	CMPQ    J, END
	JLT     weights

	VZEROUPPER
	RET

// func measureAssembly(gradient, variance *float32, n int, lanes *[2][8]float64)
TEXT ·measureAssembly(SB), NOSPLIT, $0-32
	MOVQ   gradient+0(FP), SI
	MOVQ   variance+8(FP), DX
	MOVQ   n+16(FP), CX
	MOVQ   lanes+24(FP), DI
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	VXORPD Y3, Y3, Y3

loop:
	PREFETCHT0 2048(SI)
	PREFETCHT0 2048(DX)
	VCVTPS2PD  (SI), Y4
	VCVTPS2PD  16(SI), Y5
	VCVTPS2PD  (DX), Y6
	VCVTPS2PD  16(DX), Y7
	VMULPD     Y4, Y4, Y4
	VMULPD     Y5, Y5, Y5
	VMULPD     Y4, Y6, Y6
	VMULPD     Y5, Y7, Y7
	VADDPD     Y6, Y0, Y0
	VADDPD     Y7, Y1, Y1
	VADDPD     Y4, Y2, Y2
	VADDPD     Y5, Y3, Y3
	ADDQ       $32, SI
	ADDQ       $32, DX
	SUBQ       $8, CX
	JNZ        loop

	VMOVUPD Y0, (DI)
	VMOVUPD Y1, 32(DI)
	VMOVUPD Y2, 64(DI)
	VMOVUPD Y3, 96(DI)
	VZEROUPPER
	RET

#define VARIANCE DX
#define WHOLE R14
#define ONE Y12
#define STEP Y11
#define FISHER Y10
#define FLOOR Y9
#define SHRINK Y8
#define BEFORE Y7
#define AFTER Y6
#define TINY_GRADIENT Y5
#define V Y1
#define SHARED(field) (Kalman_KalmanStep+field)(AX)

// func kalmanAssembly(k *Kalman, start, end int, slopes *Lanes)
// The names follow Kalman.updateWeight.
TEXT ·kalmanAssembly(SB), NOSPLIT, $0-32
	MOVQ         k+0(FP), AX
	MOVQ         start+8(FP), J
	MOVQ         end+16(FP), END
	LOAD_SUBWEIGHTS
	MOVQ         Kalman_Variance(AX), VARIANCE
	MOVQ         Subweights_Components+8(AX), WHOLE
	DECQ         WHOLE
	IMULQ        STRIDE, WHOLE
	LEAQ         (VARIANCE)(WHOLE*4), WHOLE
	VBROADCASTSS ·kalmanLimits+4(SB), TINY_GRADIENT
	VBROADCASTSS ·kalmanLimits+8(SB), ONE

weights:
	PREFETCHT0   512(GRADIENT)(J*4)
	PREFETCHT0   512(VALUE)(J*4)
	VBROADCASTSS SHARED(KalmanStep_GradientScale), Y2
	VMULPS       (GRADIENT)(J*4), Y2, STEP
	ZERO_BELOW(STEP, TINY_GRADIENT, Y2)
	VMULPS       STEP, STEP, FISHER
	MOVQ         Kalman_Fisher(AX), AT
	TESTQ        AT, AT
	JZ           scale
	VMOVUPS      (AT)(J*4), FISHER

scale:
	VBROADCASTSS SHARED(KalmanStep_FisherScale), Y2
	VMULPS       Y2, FISHER, FISHER
	VBROADCASTSS SHARED(KalmanStep_Damping), Y2
	VMULPS       Y2, STEP, STEP
	VMULPS       (WHOLE)(J*4), FISHER, FLOOR
	VBROADCASTSS SHARED(KalmanStep_Kappa), Y2
	VMAXPS       Y2, FLOOR, FLOOR
	VADDPS       ONE, FLOOR, FLOOR
	VDIVPS       FLOOR, ONE, FLOOR
	VMULPS       FLOOR, FISHER, SHRINK
	VXORPS       SUM, SUM, SUM
	VXORPS       BEFORE, BEFORE, BEFORE
	VXORPS       AFTER, AFTER, AFTER
	MOVQ         slopes+24(FP), SLOPE
	MOVQ         J, AT
	MOVQ         FIRST, COMPONENT

components:
	PREFETCHT0 512(VARIANCE)(AT*4)
	VMOVUPS    (VARIANCE)(AT*4), V
	CMPQ       COMPONENT, LAST
	JEQ        remainder

observe:
	LOAD_MEAN(STEP)
	VADDPS V, BEFORE, BEFORE
	VMULPS V, STEP, Y2
	MOVE_MEAN
	CMPQ   SHARED(KalmanStep_Rule), $const_KalmanMarginal
	JNE    precision
	VMULPS V, SHRINK, Y2
	VSUBPS Y2, ONE, Y2
	VMAXPS FLOOR, Y2, Y2
	VMULPS Y2, V, V

relax:
	VBROADCASTSS Component_Gain(COMPONENT), Y2
	VMULPS       Y2, V, V
	VBROADCASTSS Component_Prior(COMPONENT), Y2
	VBROADCASTSS Component_Relax(COMPONENT), Y3
	VSUBPS       V, Y2, Y2
	VMULPS       Y3, Y2, Y2
	VADDPS       Y2, V, V
	VMOVUPS      V, (VARIANCE)(AT*4)
	VADDPS       V, AFTER, AFTER
	ADDQ         STRIDE, AT
	ADDQ         $Component__size, COMPONENT
	CMPQ         COMPONENT, LAST
	JLS          components

	VMOVUPS AFTER, (WHOLE)(J*4)
	VMOVUPS SUM, (VALUE)(J*4)
	ADDQ    $8, J
	CMPQ    J, END
	JLT     weights

	VZEROUPPER
	RET

remainder:
	VSUBPS BEFORE, V, V
	JMP    observe

precision:
	VMULPS V, FISHER, Y2
	VADDPS ONE, Y2, Y2
	VDIVPS Y2, V, V
	JMP    relax
