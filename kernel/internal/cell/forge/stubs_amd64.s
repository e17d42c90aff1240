#include "textflag.h"

// A stub is 9 bytes. DX is the closure register, and carries no argument.
#define STUB(i) MOVQ ·stubTargets+((i)*8)(SB), DX; BYTE $0xff; BYTE $0x22 // JMP *(DX)
#include "stubs.h"

TEXT stubs<>(SB), NOSPLIT|NOFRAME, $0-0
	STUBS
	RET

TEXT ·stubAddress(SB), NOSPLIT, $0-16
	MOVQ  index+0(FP), AX
	IMULQ $9, AX
	LEAQ  stubs<>(SB), BX
	ADDQ  BX, AX
	MOVQ  AX, ret+8(FP)
	RET

TEXT ·Goroutine(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET
