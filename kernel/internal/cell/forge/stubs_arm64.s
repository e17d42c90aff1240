#include "textflag.h"

// A stub is 20 bytes, since taking an address is two instructions. R26 is the closure register, and R16 is scratch.
#define STUB(i) MOVD $·stubTargets+((i)*8)(SB), R26; MOVD (R26), R26; MOVD (R26), R16; JMP (R16)
#include "stubs.h"

TEXT stubs<>(SB), NOSPLIT|NOFRAME, $0-0
	STUBS
	RET

TEXT ·stubAddress(SB), NOSPLIT, $0-16
	MOVD index+0(FP), R0
	MOVD $20, R1
	MUL  R1, R0
	MOVD $stubs<>(SB), R1
	ADD  R1, R0
	MOVD R0, ret+8(FP)
	RET

TEXT ·Goroutine(SB), NOSPLIT, $0-8
	MOVD g, ret+0(FP)
	RET
