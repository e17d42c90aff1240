// The weight formats, in AVX2. Package weights describes their layouts, and these give the same bits.
//
// A format is a macro that decodes the block at SI, 32 values at a time, into Y4-Y7, and calls USE for each 32.
// Then it steps over the block. It may change AX, BX, R13, Y8-Y11 and the 128 bytes of the frame.

#define CONSTANT(name, a, b, c, d) \
	DATA name+0(SB)/8, $a; DATA name+8(SB)/8, $b; DATA name+16(SB)/8, $c; DATA name+24(SB)/8, $d; \
	GLOBL name(SB), RODATA|NOPTR, $32
#define REPEATED(name, a) CONSTANT(name, a, a, a, a)

REPEATED(bytes3<>, 0x0303030303030303)
REPEATED(bytes4<>, 0x0404040404040404)
REPEATED(bytes8<>, 0x0808080808080808)
REPEATED(bytes15<>, 0x0f0f0f0f0f0f0f0f)
REPEATED(bytes16<>, 0x1010101010101010)
REPEATED(bytes32<>, 0x2020202020202020)
REPEATED(bytes48<>, 0x3030303030303030)
REPEATED(eachBit<>, 0x8040201008040201)
CONSTANT(eachByte<>, 0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303)
CONSTANT(nibbleShifts<>, 0, 0, 0x0000000400000004, 0x0000000400000004)
CONSTANT(pairShifts<>, 0x0000000200000000, 0x0000000600000004, 0, 0)
CONSTANT(levels<>, 0xf6eaddcfbfad9881, 0x7159453526190d01, 0xf6eaddcfbfad9881, 0x7159453526190d01)

// AHEAD asks for weights well before they are needed. The processor's own prefetching stops at the end of each page.
#define AHEAD(at) PREFETCHT0 (8192+at)(SI)

#define F32(USE) \
	VMOVUPS (SI), Y4; VMOVUPS 32(SI), Y5; VMOVUPS 64(SI), Y6; VMOVUPS 96(SI), Y7; \
	USE; ADDQ $128, SI

#define F16(USE) \
	VCVTPH2PS (SI), Y4; VCVTPH2PS 16(SI), Y5; VCVTPH2PS 32(SI), Y6; VCVTPH2PS 48(SI), Y7; \
	USE; ADDQ $64, SI

#define BF16(USE) \
	VPMOVZXWD (SI), Y4; VPMOVZXWD 16(SI), Y5; VPMOVZXWD 32(SI), Y6; VPMOVZXWD 48(SI), Y7; \
	VPSLLD $16, Y4, Y4; VPSLLD $16, Y5, Y5; VPSLLD $16, Y6, Y6; VPSLLD $16, Y7, Y7; \
	USE; ADDQ $64, SI

// HALF fills Y8 with the f16 at an offset.
#define HALF(at) VPBROADCASTW at(SI), X8; VCVTPH2PS X8, Y8
#define TO_FLOATS VCVTDQ2PS Y4, Y4; VCVTDQ2PS Y5, Y5; VCVTDQ2PS Y6, Y6; VCVTDQ2PS Y7, Y7
#define EACH(OP) OP Y8, Y4, Y4; OP Y8, Y5, Y5; OP Y8, Y6, Y6; OP Y8, Y7, Y7

// CODES turns the 32 signed bytes of Y9 into floats.
#define CODES \
	VEXTRACTI128 $1, Y9, X10; VPMOVSXBD X9, Y4; VPMOVSXBD X10, Y6; \
	VPSRLDQ $8, X9, X9; VPSRLDQ $8, X10, X10; VPMOVSXBD X9, Y5; VPMOVSXBD X10, Y7; \
	TO_FLOATS

// Blocks of 32 values.

#define Q8_0(USE) \
	VPMOVSXBD 2(SI), Y4; VPMOVSXBD 10(SI), Y5; VPMOVSXBD 18(SI), Y6; VPMOVSXBD 26(SI), Y7; \
	TO_FLOATS; HALF(0); EACH(VMULPS); USE; ADDQ $34, SI

#define NIBBLES(at) VBROADCASTI128 at(SI), Y9; VPSRLVD nibbleShifts<>(SB), Y9, Y9; VPAND bytes15<>(SB), Y9, Y9

#define FIFTH_BITS(at) \
	VPBROADCASTD at(SI), Y10; VPSHUFB eachByte<>(SB), Y10, Y10; \
	VPAND eachBit<>(SB), Y10, Y10; VPCMPEQB eachBit<>(SB), Y10, Y10; \
	VPAND bytes16<>(SB), Y10, Y10; VPOR Y10, Y9, Y9

#define SCALED CODES; HALF(0); EACH(VMULPS)
#define SHIFTED SCALED; HALF(2); EACH(VADDPS)

#define Q4_0(USE) NIBBLES(2); VPSUBB bytes8<>(SB), Y9, Y9; SCALED; USE; ADDQ $18, SI
#define Q4_1(USE) NIBBLES(4); SHIFTED; USE; ADDQ $20, SI
#define Q5_0(USE) NIBBLES(6); FIFTH_BITS(2); VPSUBB bytes16<>(SB), Y9, Y9; SCALED; USE; ADDQ $22, SI
#define Q5_1(USE) NIBBLES(8); FIFTH_BITS(4); SHIFTED; USE; ADDQ $24, SI
#define IQ4NL(USE) NIBBLES(2); VMOVDQU levels<>(SB), Y10; VPSHUFB Y9, Y10, Y9; SCALED; USE; ADDQ $18, SI

// Blocks of 256 values. Each first puts its groups' steps at the start of the frame, and their bases from byte 64 on.

#define RUNS(RUN, USE) \
	RUN(0); USE; RUN(1); USE; AHEAD(64); RUN(2); USE; RUN(3); USE; AHEAD(128); \
	RUN(4); USE; RUN(5); USE; AHEAD(192); RUN(6); USE; RUN(7); USE

// FACTORS puts the 16 signed bytes of X9, times Y8, in the frame.
#define FACTORS(to) \
	VPMOVSXBD X9, Y4; VPSRLDQ $8, X9, X9; VPMOVSXBD X9, Y5; VCVTDQ2PS Y4, Y4; VCVTDQ2PS Y5, Y5; \
	VMULPS Y8, Y4, Y4; VMULPS Y8, Y5, Y5; VMOVUPS Y4, to(SP); VMOVUPS Y5, (to+32)(SP)

// LOW sets Y9 to a field of each of 32 bytes, and HIGH adds another, which it moves to the bit that its mask starts at.
#define LOW(at, shift, mask) VMOVDQU (at)(SI), Y9; VPSRLQ $(shift), Y9, Y9; VPAND mask(SB), Y9, Y9
#define HIGH(at, shift, bit, mask) \
	VMOVDQU (at)(SI), Y10; VPSRLQ $(shift), Y10, Y10; VPSLLQ $bit, Y10, Y10; VPAND mask(SB), Y10, Y10; VPOR Y10, Y9, Y9

// SIX_BITS unpacks eight numbers into X9, from four bytes in AX and four nibbles in BX.
#define SIX_BITS \
	MOVL AX, R13; SHRL $2, R13; ANDL $0x30303030, R13; ANDL $0x0f0f0f0f, BX; ORL R13, BX; \
	ANDL $0x3f3f3f3f, AX; SHLQ $32, BX; ORQ BX, AX; VMOVQ AX, X9

#define GROUPS \
	MOVL 4(SI), AX; MOVL 12(SI), BX; SIX_BITS; HALF(0); FACTORS(0); \
	MOVL 8(SI), AX; MOVL 12(SI), BX; SHRL $4, BX; SIX_BITS; HALF(2); FACTORS(64)

// LINE and STEP apply a group's factors to two registers.
#define LINE(group, a, b) VBROADCASTSS (4*(group))(SP), Y8; VBROADCASTSS (64+4*(group))(SP), Y11; VFMSUB213PS Y11, Y8, a; VFMSUB213PS Y11, Y8, b
#define STEP(group, a, b) VBROADCASTSS (4*(group))(SP), Y8; VMULPS Y8, a, a; VMULPS Y8, b, b

#define Q2K_RUN(i) LOW(16+i/4*32, i%4*2, bytes3<>); CODES; LINE(2*i, Y4, Y5); LINE(2*i+1, Y6, Y7)
#define Q2K(USE) \
	VMOVDQU (SI), X10; VPAND bytes15<>(SB), X10, X9; HALF(80); FACTORS(0); \
	VPSRLQ $4, X10, X10; VPAND bytes15<>(SB), X10, X9; HALF(82); FACTORS(64); \
	RUNS(Q2K_RUN, USE); ADDQ $84, SI

#define Q3K_RUN(i) \
	LOW(32+i/4*32, i%4*2, bytes3<>); HIGH(0, i, 2, bytes4<>); \
	VPSUBB bytes4<>(SB), Y9, Y9; CODES; STEP(2*i, Y4, Y5); STEP(2*i+1, Y6, Y7)
#define Q3K(USE) \
	VMOVQ 96(SI), X9; VPSRLQ $4, X9, X10; VPUNPCKLQDQ X10, X9, X9; VPAND bytes15<>(SB), X9, X9; \
	VPBROADCASTD 104(SI), X10; VPSRLVD pairShifts<>(SB), X10, X10; VPSLLD $4, X10, X10; VPAND bytes48<>(SB), X10, X10; \
	VPOR X10, X9, X9; VPSUBB bytes32<>(SB), X9, X9; HALF(108); FACTORS(0); \
	RUNS(Q3K_RUN, USE); ADDQ $110, SI

#define Q4K_RUN(i) LOW(16+i/2*32, i%2*4, bytes15<>); CODES; LINE(i, Y4, Y5); LINE(i, Y6, Y7)
#define Q4K(USE) GROUPS; RUNS(Q4K_RUN, USE); ADDQ $144, SI

#define Q5K_RUN(i) \
	LOW(48+i/2*32, i%2*4, bytes15<>); HIGH(16, i, 4, bytes16<>); \
	CODES; LINE(i, Y4, Y5); LINE(i, Y6, Y7)
#define Q5K(USE) GROUPS; RUNS(Q5K_RUN, USE); ADDQ $176, SI

#define Q6K_RUN(i) \
	LOW(i/4*64+i%2*32, i/2%2*4, bytes15<>); HIGH(128+i/4*32, i%4*2, 4, bytes48<>); \
	VPSUBB bytes32<>(SB), Y9, Y9; CODES; STEP(2*i, Y4, Y5); STEP(2*i+1, Y6, Y7)
#define Q6K(USE) VMOVDQU 192(SI), X9; HALF(208); FACTORS(0); RUNS(Q6K_RUN, USE); ADDQ $210, SI
