// The kernels of arithmetic and comparisons, for AVX2. The fields of Unit say what each computes.

#include "textflag.h"

// An operator is a macro that sets Y0 from a in Y1 and b in Y2. Y3 holds ones.

#define ADD VADDPS Y2, Y1, Y0
#define SUBTRACT VSUBPS Y2, Y1, Y0
#define MULTIPLY VMULPS Y2, Y1, Y0
#define DIVIDE VDIVPS Y2, Y1, Y0
#define LESS VCMPPS $1, Y2, Y1, Y0; VANDPS Y3, Y0, Y0
#define LESS_EQUAL VCMPPS $2, Y2, Y1, Y0; VANDPS Y3, Y0, Y0
#define EQUAL VCMPPS $0, Y2, Y1, Y0; VANDPS Y3, Y0, Y0
#define NOT_EQUAL VCMPPS $4, Y2, Y1, Y0; VANDPS Y3, Y0, Y0

// COMBINE starts with each operand's first value in every lane, and loads over it unless its step is 0.
#define COMBINE(OPERATOR) \
	MOVQ out+0(FP), DI; MOVQ a+8(FP), SI; MOVQ aStep+16(FP), R8; \
	MOVQ b+24(FP), DX; MOVQ bStep+32(FP), R9; MOVQ count+40(FP), CX; \
	MOVL $0x3f800000, AX; VMOVD AX, X3; VBROADCASTSS X3, Y3; \
	VBROADCASTSS (SI), Y1; VBROADCASTSS (DX), Y2; \
first: \
	TESTQ R8, R8; JZ second; VMOVUPS (SI), Y1; \
second: \
	TESTQ R9, R9; JZ both; VMOVUPS (DX), Y2; \
both: \
	OPERATOR; VMOVUPS Y0, (DI); \
	ADDQ R8, SI; ADDQ R9, DX; ADDQ $32, DI; SUBQ $8, CX; JNZ first; \
	VZEROUPPER

TEXT ·addAVX2(SB), NOSPLIT, $0-48
	COMBINE(ADD)
	RET

TEXT ·subtractAVX2(SB), NOSPLIT, $0-48
	COMBINE(SUBTRACT)
	RET

TEXT ·multiplyAVX2(SB), NOSPLIT, $0-48
	COMBINE(MULTIPLY)
	RET

TEXT ·divideAVX2(SB), NOSPLIT, $0-48
	COMBINE(DIVIDE)
	RET

TEXT ·lessAVX2(SB), NOSPLIT, $0-48
	COMBINE(LESS)
	RET

TEXT ·lessEqualAVX2(SB), NOSPLIT, $0-48
	COMBINE(LESS_EQUAL)
	RET

TEXT ·equalAVX2(SB), NOSPLIT, $0-48
	COMBINE(EQUAL)
	RET

TEXT ·notEqualAVX2(SB), NOSPLIT, $0-48
	COMBINE(NOT_EQUAL)
	RET
