// The kernel that transposes, for AVX2. The fields of Unit say what it computes.

#include "textflag.h"

// FOUR writes four columns, so many bytes into the eight rows at SI and BX, as four rows at DI, and moves DI on.
#define FOUR(at) \
	VMOVUPS at(SI), X0; VINSERTF128 $1, at(BX), Y0, Y0; \
	VMOVUPS at(SI)(R8*1), X1; VINSERTF128 $1, at(BX)(R8*1), Y1, Y1; \
	VMOVUPS at(SI)(R8*2), X2; VINSERTF128 $1, at(BX)(R8*2), Y2, Y2; \
	VMOVUPS at(SI)(R9*1), X3; VINSERTF128 $1, at(BX)(R9*1), Y3, Y3; \
	VUNPCKLPS Y1, Y0, Y4; VUNPCKHPS Y1, Y0, Y5; VUNPCKLPS Y3, Y2, Y6; VUNPCKHPS Y3, Y2, Y7; \
	VUNPCKLPD Y6, Y4, Y0; VUNPCKHPD Y6, Y4, Y1; VUNPCKLPD Y7, Y5, Y2; VUNPCKHPD Y7, Y5, Y3; \
	VMOVUPS Y0, (DI); VMOVUPS Y1, (DI)(R10*1); VMOVUPS Y2, (DI)(R10*2); VMOVUPS Y3, (DI)(R11*1); \
	LEAQ (DI)(R10*4), DI

// FETCH asks for four rows of a later call. Rows that lie pages apart are more than the processor foresees.
#define FETCH(rows) \
	LEAQ (rows)(R8*8), AX; \
	PREFETCHT0 (AX); PREFETCHT0 (AX)(R8*1); PREFETCHT0 (AX)(R8*2); PREFETCHT0 (AX)(R9*1)

TEXT ·transposeAVX2(SB), NOSPLIT, $0-40
	MOVQ out+0(FP), DI
	MOVQ outStride+8(FP), R10
	MOVQ x+16(FP), SI
	MOVQ xStride+24(FP), R8
	MOVQ columns+32(FP), CX
	LEAQ (R8)(R8*2), R9
	LEAQ (R10)(R10*2), R11
	LEAQ (SI)(R8*4), BX

square:
	FETCH(SI)
	FETCH(BX)
	FOUR(0)
	FOUR(16)
	ADDQ $32, SI
	ADDQ $32, BX
	SUBQ $8, CX
	JNZ  square
	VZEROUPPER
	RET
