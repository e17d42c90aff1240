// The kernels of softmax and of the smooth activations, for AVX2 and FMA. The fields of Unit say what each computes.

#include "textflag.h"

#define EIGHT(name, a) \
	DATA name+0(SB)/4, $a; DATA name+4(SB)/4, $a; DATA name+8(SB)/4, $a; DATA name+12(SB)/4, $a; \
	DATA name+16(SB)/4, $a; DATA name+20(SB)/4, $a; DATA name+24(SB)/4, $a; DATA name+28(SB)/4, $a; \
	GLOBL name(SB), RODATA|NOPTR, $32

EIGHT(lowest<>, -80.0)
EIGHT(highest<>, 89.0)
EIGHT(log2E<>, 1.4426950408889634)
EIGHT(whole<>, 12583039.0)            // 3 × 2²² + 127: adding it rounds to a whole number, whose low bits are then an exponent's
EIGHT(ln2High<>, 0.693145751953125)   // few enough bits that its products are exact
EIGHT(ln2Low<>, 1.4286068203094173e-06)
EIGHT(one<>, 1.0)
EIGHT(term2<>, 0.5)
EIGHT(term3<>, 0.16666666666666666)
EIGHT(term4<>, 0.041666666666666664)
EIGHT(term5<>, 0.008333333333333333)
EIGHT(term6<>, 0.001388888888888889)
EIGHT(term7<>, 0.0001984126984126984)
EIGHT(geluLinear<>, -1.5957691216057308) // −2 √(2/π)
EIGHT(geluCubic<>, -0.07135481627260025) // that times 0.044715

// EXP sets Y0 to its exponential, as 2ⁿ times Taylor's series at what is left of it. It changes Y1 to Y3.
#define EXP \
	VCMPPS $1, lowest<>(SB), Y0, Y3; \
	VMOVUPS highest<>(SB), Y1; VMINPS Y0, Y1, Y0; \
	VMOVUPS whole<>(SB), Y1; VFMADD231PS log2E<>(SB), Y0, Y1; VSUBPS whole<>(SB), Y1, Y2; VPSLLD $23, Y1, Y1; \
	VFNMADD231PS ln2High<>(SB), Y2, Y0; VFNMADD231PS ln2Low<>(SB), Y2, Y0; \
	VMOVUPS term7<>(SB), Y2; VFMADD213PS term6<>(SB), Y0, Y2; VFMADD213PS term5<>(SB), Y0, Y2; VFMADD213PS term4<>(SB), Y0, Y2; \
	VFMADD213PS term3<>(SB), Y0, Y2; VFMADD213PS term2<>(SB), Y0, Y2; VFMADD213PS one<>(SB), Y0, Y2; VFMADD213PS one<>(SB), Y0, Y2; \
	VMULPS Y1, Y2, Y0; VANDNPS Y0, Y3, Y0

// FOLD combines the eight values of Y4 into the lowest of X4.
#define FOLD(OP) VEXTRACTF128 $1, Y4, X1; OP X1, X4, X4; VMOVHLPS X4, X4, X1; OP X1, X4, X4; VMOVSHDUP X4, X1; OP X1, X4, X4

TEXT ·largestAVX2(SB), NOSPLIT, $0-20
	MOVQ    x+0(FP), SI
	MOVQ    count+8(FP), CX
	VMOVUPS (SI), Y4

values:
	VMAXPS (SI), Y4, Y4
	ADDQ   $32, SI
	SUBQ   $8, CX
	JNZ    values
	FOLD(VMAXPS)
	VMOVSS X4, ret+16(FP)
	VZEROUPPER
	RET

TEXT ·exponentiateAVX2(SB), NOSPLIT, $0-28
	MOVQ         x+0(FP), SI
	MOVQ         count+8(FP), CX
	VBROADCASTSS top+16(FP), Y5
	VXORPS       Y4, Y4, Y4

values:
	VMOVUPS (SI), Y0
	VSUBPS  Y5, Y0, Y0
	EXP
	VMOVUPS Y0, (SI)
	VADDPS  Y0, Y4, Y4
	ADDQ    $32, SI
	SUBQ    $8, CX
	JNZ     values
	FOLD(VADDPS)
	VMOVSS  X4, ret+24(FP)
	VZEROUPPER
	RET

// GATE sets each value x to x / (1 + eʸ), where POWER makes y in Y0 from x in Y4.
#define GATE(POWER) \
	MOVQ x+0(FP), SI; MOVQ count+8(FP), CX; \
values: \
	VMOVUPS (SI), Y4; POWER; EXP; \
	VADDPS one<>(SB), Y0, Y0; VDIVPS Y0, Y4, Y0; VMOVUPS Y0, (SI); \
	ADDQ $32, SI; SUBQ $8, CX; JNZ values; \
	VZEROUPPER

#define NEGATED VXORPS Y0, Y0, Y0; VSUBPS Y4, Y0, Y0
#define CUBIC VMULPS geluCubic<>(SB), Y4, Y0; VFMADD213PS geluLinear<>(SB), Y4, Y0; VMULPS Y4, Y0, Y0

TEXT ·siluAVX2(SB), NOSPLIT, $0-16
	GATE(NEGATED)
	RET

TEXT ·geluTanhAVX2(SB), NOSPLIT, $0-16
	GATE(CUBIC)
	RET
