// Kernels for AVX-512. The fields of Unit say what each computes.

#include "textflag.h"

// A format is a macro that adds the products of the 32 values at SI with those at DX to Z0 and Z1, and steps over them.

#define PRODUCTS VFMADD231PS (DX), Z4, Z0; VFMADD231PS 64(DX), Z5, Z1

#define F32 VMOVUPS (SI), Z4; VMOVUPS 64(SI), Z5; PRODUCTS; ADDQ $128, SI

#define F16 VCVTPH2PS (SI), Z4; VCVTPH2PS 32(SI), Z5; PRODUCTS; ADDQ $64, SI

#define BF16 \
	VPMOVZXWD (SI), Z4; VPMOVZXWD 32(SI), Z5; VPSLLD $16, Z4, Z4; VPSLLD $16, Z5, Z5; \
	PRODUCTS; ADDQ $64, SI

#define Q8_0 \
	VPMOVSXBD 2(SI), Z4; VPMOVSXBD 18(SI), Z5; VCVTDQ2PS Z4, Z4; VCVTDQ2PS Z5, Z5; \
	VPBROADCASTW (SI), Y8; VCVTPH2PS Y8, Z8; \
	VMULPS (DX), Z4, Z4; VFMADD231PS 64(DX), Z5, Z4; VFMADD231PS Z8, Z4, Z0; \
	ADDQ $34, SI

#define DOTS(FORMAT) \
	MOVQ out+0(FP), DI; MOVQ count+8(FP), R8; MOVQ rows+16(FP), R9; \
	MOVQ stride+24(FP), R10; MOVQ x+32(FP), R11; MOVQ columns+40(FP), R12; \
row: \
	MOVQ R9, SI; MOVQ R11, DX; MOVQ R12, CX; \
	VXORPS X0, X0, X0; VXORPS X1, X1, X1; \
values: \
	PREFETCHT0 8192(SI); \
	FORMAT; \
	ADDQ $128, DX; SUBQ $32, CX; JNZ values; \
	VADDPS Z1, Z0, Z0; \
	VEXTRACTF32X8 $1, Z0, Y1; VADDPS Y1, Y0, Y0; \
	VEXTRACTF128 $1, Y0, X1; VADDPS X1, X0, X0; \
	VMOVHLPS X0, X0, X1; VADDPS X1, X0, X0; \
	VMOVSHDUP X0, X1; VADDSS X1, X0, X0; \
	VADDSS (DI), X0, X0; VMOVSS X0, (DI); \
	ADDQ $4, DI; ADDQ R10, R9; DECQ R8; JNZ row; \
	VZEROUPPER

#define ZERO4(a, b, c, d) VXORPS a, a, a; VXORPS b, b, b; VXORPS c, c, c; VXORPS d, d, d

// COLUMN multiplies sixteen values of a row of w with those of six rows of x.
#define COLUMN(w, a, b, c, d, e, f) \
	VMOVUPS w, Z30; \
	VFMADD231PS Z30, Z24, a; VFMADD231PS Z30, Z25, b; VFMADD231PS Z30, Z26, c; \
	VFMADD231PS Z30, Z27, d; VFMADD231PS Z30, Z28, e; VFMADD231PS Z30, Z29, f

// FLUSH adds the totals of four sums to the four values at AX, and moves AX to the next row.
#define FLUSH(a, b, c, d) \
	VUNPCKLPS b, a, Z24; VUNPCKHPS b, a, a; VADDPS Z24, a, a; \
	VUNPCKLPS d, c, Z24; VUNPCKHPS d, c, c; VADDPS Z24, c, c; \
	VUNPCKLPD c, a, Z24; VUNPCKHPD c, a, a; VADDPS a, Z24, Z24; \
	VEXTRACTF32X8 $1, Z24, Y25; VADDPS Y25, Y24, Y24; \
	VEXTRACTF32X4 $1, Y24, X25; VADDPS X25, X24, X24; \
	VADDPS (AX), X24, X24; VMOVUPS X24, (AX); \
	ADDQ R13, AX

TEXT ·dotsF32AVX512(SB), NOSPLIT, $0-48
	DOTS(F32)
	RET

TEXT ·dotsF16AVX512(SB), NOSPLIT, $0-48
	DOTS(F16)
	RET

TEXT ·dotsBF16AVX512(SB), NOSPLIT, $0-48
	DOTS(BF16)
	RET

TEXT ·dotsQ8_0AVX512(SB), NOSPLIT, $0-48
	DOTS(Q8_0)
	RET

// A tile is 6 rows of x by 4 of w: twenty-four registers of sums.
TEXT ·tileAVX512(SB), NOSPLIT, $0-64
	MOVQ out+0(FP), DI
	MOVQ outStride+8(FP), R13
	MOVQ xStride+24(FP), R8
	MOVQ w+32(FP), R9
	MOVQ wStride+40(FP), R10
	MOVQ count+48(FP), R11
	LEAQ (R10)(R10*2), R12

tile:
	MOVQ x+16(FP), DX
	LEAQ (DX)(R8*2), BX
	ADDQ R8, BX
	MOVQ R9, SI
	MOVQ columns+56(FP), CX
	ZERO4(X0, X1, X2, X3)
	ZERO4(X4, X5, X6, X7)
	ZERO4(X8, X9, X10, X11)
	ZERO4(X12, X13, X14, X15)
	ZERO4(X16, X17, X18, X19)
	ZERO4(X20, X21, X22, X23)

values:
	VMOVUPS (DX), Z24
	VMOVUPS (DX)(R8*1), Z25
	VMOVUPS (DX)(R8*2), Z26
	VMOVUPS (BX), Z27
	VMOVUPS (BX)(R8*1), Z28
	VMOVUPS (BX)(R8*2), Z29
	COLUMN((SI), Z0, Z4, Z8, Z12, Z16, Z20)
	COLUMN((SI)(R10*1), Z1, Z5, Z9, Z13, Z17, Z21)
	COLUMN((SI)(R10*2), Z2, Z6, Z10, Z14, Z18, Z22)
	COLUMN((SI)(R12*1), Z3, Z7, Z11, Z15, Z19, Z23)
	ADDQ $64, DX
	ADDQ $64, BX
	ADDQ $64, SI
	SUBQ $16, CX
	JNZ  values

	MOVQ DI, AX
	FLUSH(Z0, Z1, Z2, Z3)
	FLUSH(Z4, Z5, Z6, Z7)
	FLUSH(Z8, Z9, Z10, Z11)
	FLUSH(Z12, Z13, Z14, Z15)
	FLUSH(Z16, Z17, Z18, Z19)
	FLUSH(Z20, Z21, Z22, Z23)
	ADDQ $16, DI
	LEAQ (R9)(R10*4), R9
	SUBQ $4, R11
	JNZ  tile
	VZEROUPPER
	RET

// weigh holds 64 columns in registers while it goes down the rows. K1 masks the last 32 where a strip has none.
TEXT ·weighAVX512(SB), NOSPLIT, $0-48
	MOVQ   out+0(FP), DI
	MOVQ   columns+8(FP), R8
	MOVQ   rows+32(FP), R9
	MOVQ   stride+40(FP), R10
	KXNORW K1, K1, K1

strip:
	CMPQ  R8, $32
	JNE   load
	KXORW K1, K1, K1

load:
	MOVQ      factors+16(FP), DX
	MOVQ      count+24(FP), CX
	MOVQ      R9, SI
	VMOVUPS   (DI), Z4
	VMOVUPS   64(DI), Z5
	VMOVUPS.Z 128(DI), K1, Z6
	VMOVUPS.Z 192(DI), K1, Z7

row:
	VBROADCASTSS (DX), Z0
	VFMADD231PS  (SI), Z0, Z4
	VFMADD231PS  64(SI), Z0, Z5
	VFMADD231PS  128(SI), Z0, K1, Z6
	VFMADD231PS  192(SI), Z0, K1, Z7
	ADDQ         $4, DX
	ADDQ         R10, SI
	DECQ         CX
	JNZ          row

	VMOVUPS Z4, (DI)
	VMOVUPS Z5, 64(DI)
	VMOVUPS Z6, K1, 128(DI)
	VMOVUPS Z7, K1, 192(DI)
	ADDQ    $256, DI
	ADDQ    $256, R9
	SUBQ    $64, R8
	JG      strip
	VZEROUPPER
	RET
