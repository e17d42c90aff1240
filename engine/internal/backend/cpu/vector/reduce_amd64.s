// The kernels of reductions, for AVX2 and FMA. The fields of Unit say what each computes.

#include "textflag.h"

// TOTAL adds the eight float64 of Y0 and Y1 into the lowest of X0.
#define TOTAL VADDPD Y1, Y0, Y0; VEXTRACTF128 $1, Y0, X1; VADDPD X1, X0, X0; VHADDPD X0, X0, X0

TEXT ·sumAVX2(SB), NOSPLIT, $0-24
	MOVQ   x+0(FP), SI
	MOVQ   count+8(FP), CX
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1

values:
	VCVTPS2PD (SI), Y2
	VCVTPS2PD 16(SI), Y3
	VADDPD    Y2, Y0, Y0
	VADDPD    Y3, Y1, Y1
	ADDQ      $32, SI
	SUBQ      $8, CX
	JNZ       values
	TOTAL
	VMOVSD    X0, ret+16(FP)
	VZEROUPPER
	RET

TEXT ·squaresAVX2(SB), NOSPLIT, $0-32
	MOVQ         x+0(FP), SI
	MOVQ         count+8(FP), CX
	VBROADCASTSD centre+16(FP), Y4
	VXORPD       Y0, Y0, Y0
	VXORPD       Y1, Y1, Y1

values:
	VCVTPS2PD   (SI), Y2
	VCVTPS2PD   16(SI), Y3
	VSUBPD      Y4, Y2, Y2
	VSUBPD      Y4, Y3, Y3
	VFMADD231PD Y2, Y2, Y0
	VFMADD231PD Y3, Y3, Y1
	ADDQ        $32, SI
	SUBQ        $8, CX
	JNZ         values
	TOTAL
	VMOVSD      X0, ret+24(FP)
	VZEROUPPER
	RET

// FOLD combines the eight values of a register, whose halves are y and x, into its lowest.
#define FOLD(OP, y, x) VEXTRACTF128 $1, y, X3; OP X3, x, x; VMOVHLPS x, x, X3; OP X3, x, x; VMOVSHDUP x, X3; OP X3, x, x

// VMINPS and VMAXPS forget a NaN at the next value, so Y2 remembers it.
TEXT ·boundsAVX2(SB), NOSPLIT, $0-25
	MOVQ    x+0(FP), SI
	MOVQ    count+8(FP), CX
	VMOVUPS (SI), Y0
	VMOVUPS (SI), Y1
	VXORPS  Y2, Y2, Y2

values:
	VMOVUPS   (SI), Y3
	VMINPS    Y3, Y0, Y0
	VMAXPS    Y3, Y1, Y1
	VCMPPS    $3, Y3, Y3, Y3
	VORPS     Y3, Y2, Y2
	ADDQ      $32, SI
	SUBQ      $8, CX
	JNZ       values
	FOLD(VMINPS, Y0, X0)
	FOLD(VMAXPS, Y1, X1)
	VMOVSS    X0, low+16(FP)
	VMOVSS    X1, high+20(FP)
	VMOVMSKPS Y2, AX
	TESTL     AX, AX
	SETNE     hasNaN+24(FP)
	VZEROUPPER
	RET
