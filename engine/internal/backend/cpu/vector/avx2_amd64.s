// Kernels for AVX2, FMA and F16C. The fields of Unit say what each computes.

#include "textflag.h"
#include "formats_amd64.h"

#define ZERO4(a, b, c, d) VXORPS a, a, a; VXORPS b, b, b; VXORPS c, c, c; VXORPS d, d, d

#define ACCUMULATE \
	VFMADD231PS (DX), Y4, Y0; VFMADD231PS 32(DX), Y5, Y1; VFMADD231PS 64(DX), Y6, Y2; VFMADD231PS 96(DX), Y7, Y3; \
	ADDQ $128, DX; SUBQ $32, CX

#define DOTS(FORMAT) \
	MOVQ out+0(FP), DI; MOVQ count+8(FP), R8; MOVQ rows+16(FP), R9; \
	MOVQ stride+24(FP), R10; MOVQ x+32(FP), R11; MOVQ columns+40(FP), R12; \
row: \
	MOVQ R9, SI; MOVQ R11, DX; MOVQ R12, CX; \
	ZERO4(Y0, Y1, Y2, Y3); \
values: \
	AHEAD(0); FORMAT(ACCUMULATE); TESTQ CX, CX; JNZ values; \
	VADDPS Y1, Y0, Y0; VADDPS Y3, Y2, Y2; VADDPS Y2, Y0, Y0; \
	VEXTRACTF128 $1, Y0, X1; VADDPS X1, X0, X0; \
	VMOVHLPS X0, X0, X1; VADDPS X1, X0, X0; \
	VMOVSHDUP X0, X1; VADDSS X1, X0, X0; \
	VADDSS (DI), X0, X0; VMOVSS X0, (DI); \
	ADDQ $4, DI; ADDQ R10, R9; DECQ R8; JNZ row; \
	VZEROUPPER

#define STORE VMOVUPS Y4, (DI); VMOVUPS Y5, 32(DI); VMOVUPS Y6, 64(DI); VMOVUPS Y7, 96(DI); ADDQ $128, DI
#define EMIT STORE; SUBQ $32, CX

#define EXPAND(FORMAT) \
	MOVQ out+0(FP), DI; MOVQ packed+8(FP), SI; MOVQ count+16(FP), CX; \
values: \
	AHEAD(0); FORMAT(EMIT); TESTQ CX, CX; JNZ values; \
	VZEROUPPER

TEXT ·dotsF32(SB), NOSPLIT, $128-48
	DOTS(F32)
	RET

TEXT ·expandF32(SB), NOSPLIT, $128-24
	EXPAND(F32)
	RET

TEXT ·dotsF16(SB), NOSPLIT, $128-48
	DOTS(F16)
	RET

TEXT ·expandF16(SB), NOSPLIT, $128-24
	EXPAND(F16)
	RET

TEXT ·dotsBF16(SB), NOSPLIT, $128-48
	DOTS(BF16)
	RET

TEXT ·expandBF16(SB), NOSPLIT, $128-24
	EXPAND(BF16)
	RET

TEXT ·dotsQ8_0(SB), NOSPLIT, $128-48
	DOTS(Q8_0)
	RET

TEXT ·expandQ8_0(SB), NOSPLIT, $128-24
	EXPAND(Q8_0)
	RET

TEXT ·dotsQ4_0(SB), NOSPLIT, $128-48
	DOTS(Q4_0)
	RET

TEXT ·expandQ4_0(SB), NOSPLIT, $128-24
	EXPAND(Q4_0)
	RET

TEXT ·dotsQ4_1(SB), NOSPLIT, $128-48
	DOTS(Q4_1)
	RET

TEXT ·expandQ4_1(SB), NOSPLIT, $128-24
	EXPAND(Q4_1)
	RET

TEXT ·dotsQ5_0(SB), NOSPLIT, $128-48
	DOTS(Q5_0)
	RET

TEXT ·expandQ5_0(SB), NOSPLIT, $128-24
	EXPAND(Q5_0)
	RET

TEXT ·dotsQ5_1(SB), NOSPLIT, $128-48
	DOTS(Q5_1)
	RET

TEXT ·expandQ5_1(SB), NOSPLIT, $128-24
	EXPAND(Q5_1)
	RET

TEXT ·dotsIQ4NL(SB), NOSPLIT, $128-48
	DOTS(IQ4NL)
	RET

TEXT ·expandIQ4NL(SB), NOSPLIT, $128-24
	EXPAND(IQ4NL)
	RET

TEXT ·dotsQ2K(SB), NOSPLIT, $128-48
	DOTS(Q2K)
	RET

TEXT ·expandQ2K(SB), NOSPLIT, $128-24
	EXPAND(Q2K)
	RET

TEXT ·dotsQ3K(SB), NOSPLIT, $128-48
	DOTS(Q3K)
	RET

TEXT ·expandQ3K(SB), NOSPLIT, $128-24
	EXPAND(Q3K)
	RET

TEXT ·dotsQ4K(SB), NOSPLIT, $128-48
	DOTS(Q4K)
	RET

TEXT ·expandQ4K(SB), NOSPLIT, $128-24
	EXPAND(Q4K)
	RET

TEXT ·dotsQ5K(SB), NOSPLIT, $128-48
	DOTS(Q5K)
	RET

TEXT ·expandQ5K(SB), NOSPLIT, $128-24
	EXPAND(Q5K)
	RET

TEXT ·dotsQ6K(SB), NOSPLIT, $128-48
	DOTS(Q6K)
	RET

TEXT ·expandQ6K(SB), NOSPLIT, $128-24
	EXPAND(Q6K)
	RET

// COLUMN multiplies eight values of a row of w with those of three rows of x.
#define COLUMN(w, a, b, c) VMOVUPS w, Y15; VFMADD231PS Y15, Y12, a; VFMADD231PS Y15, Y13, b; VFMADD231PS Y15, Y14, c

// FLUSH adds the totals of four sums to the four values at AX, and moves AX to the next row.
#define FLUSH(a, b, c, d) \
	VHADDPS b, a, a; VHADDPS d, c, c; VHADDPS c, a, Y12; \
	VEXTRACTF128 $1, Y12, X13; VADDPS X13, X12, X12; \
	VADDPS (AX), X12, X12; VMOVUPS X12, (AX); \
	ADDQ R13, AX

// A tile is 3 rows of x by 4 of w: twelve registers of sums.
TEXT ·tileAVX2(SB), NOSPLIT, $0-64
	MOVQ outStride+8(FP), R13
	MOVQ out+0(FP), DI
	MOVQ xStride+24(FP), R8
	MOVQ w+32(FP), R9
	MOVQ wStride+40(FP), R10
	MOVQ count+48(FP), R11
	LEAQ (R10)(R10*2), R12

tile:
	MOVQ x+16(FP), DX
	MOVQ R9, SI
	MOVQ columns+56(FP), CX
	ZERO4(Y0, Y1, Y2, Y3)
	ZERO4(Y4, Y5, Y6, Y7)
	ZERO4(Y8, Y9, Y10, Y11)

values:
	VMOVUPS (DX), Y12
	VMOVUPS (DX)(R8*1), Y13
	VMOVUPS (DX)(R8*2), Y14
	COLUMN((SI), Y0, Y4, Y8)
	COLUMN((SI)(R10*1), Y1, Y5, Y9)
	COLUMN((SI)(R10*2), Y2, Y6, Y10)
	COLUMN((SI)(R12*1), Y3, Y7, Y11)
	ADDQ $32, DX
	ADDQ $32, SI
	SUBQ $8, CX
	JNZ  values

	MOVQ DI, AX
	FLUSH(Y0, Y1, Y2, Y3)
	FLUSH(Y4, Y5, Y6, Y7)
	FLUSH(Y8, Y9, Y10, Y11)
	ADDQ $16, DI
	LEAQ (R9)(R10*4), R9
	SUBQ $4, R11
	JNZ  tile
	VZEROUPPER
	RET

// weigh holds 32 columns in registers while it goes down the rows.
TEXT ·weighAVX2(SB), NOSPLIT, $0-48
	MOVQ out+0(FP), DI
	MOVQ columns+8(FP), R8
	MOVQ rows+32(FP), R9
	MOVQ stride+40(FP), R10

strip:
	MOVQ    factors+16(FP), DX
	MOVQ    count+24(FP), CX
	MOVQ    R9, SI
	VMOVUPS (DI), Y4
	VMOVUPS 32(DI), Y5
	VMOVUPS 64(DI), Y6
	VMOVUPS 96(DI), Y7

row:
	VBROADCASTSS (DX), Y0
	VFMADD231PS  (SI), Y0, Y4
	VFMADD231PS  32(SI), Y0, Y5
	VFMADD231PS  64(SI), Y0, Y6
	VFMADD231PS  96(SI), Y0, Y7
	ADDQ         $4, DX
	ADDQ         R10, SI
	DECQ         CX
	JNZ          row

	STORE
	ADDQ $128, R9
	SUBQ $32, R8
	JNZ  strip
	VZEROUPPER
	RET
