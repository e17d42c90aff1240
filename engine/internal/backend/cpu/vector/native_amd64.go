package vector

import (
	"golang.org/x/sys/cpu"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type (
	dotsKernels   = map[weights.Type]func(out *float32, count int, rows *byte, stride int, x *float32, columns int)
	expandKernels = map[weights.Type]func(out *float32, packed *byte, count int)
)

func native() []*Unit {
	// Every processor with these two also has F16C, which package cpu does not report.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	avx2 := &Unit{
		Name: "AVX2", tile: tileAVX2, tileRows: 3, weigh: weighAVX2,
		dots:   dotsKernels{weights.F32: dotsF32AVX2, weights.F16: dotsF16AVX2, weights.BF16: dotsBF16AVX2, weights.Q8_0: dotsQ8AVX2},
		expand: expandKernels{weights.F32: expandF32AVX2, weights.F16: expandF16AVX2, weights.BF16: expandBF16AVX2, weights.Q8_0: expandQ8AVX2},
	}
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512VL || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512BW {
		return []*Unit{avx2}
	}
	avx512 := &Unit{
		Name: "AVX-512", tile: tileAVX512, tileRows: 6, weigh: weighAVX512, expand: avx2.expand,
		dots: dotsKernels{weights.F32: dotsF32AVX512, weights.F16: dotsF16AVX512, weights.BF16: dotsBF16AVX512, weights.Q8_0: dotsQ8AVX512},
	}
	return []*Unit{avx512, avx2}
}

//go:noescape
func dotsF32AVX2(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsF16AVX2(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsBF16AVX2(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsQ8AVX2(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func tileAVX2(out *float32, outStride int, x *float32, xStride int, w *float32, wStride, count, columns int)

//go:noescape
func weighAVX2(out *float32, columns int, factors *float32, count int, rows *float32, stride int)

//go:noescape
func dotsF32AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsF16AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsBF16AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func dotsQ8AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)

//go:noescape
func tileAVX512(out *float32, outStride int, x *float32, xStride int, w *float32, wStride, count, columns int)

//go:noescape
func weighAVX512(out *float32, columns int, factors *float32, count int, rows *float32, stride int)

//go:noescape
func expandF32AVX2(out *float32, packed *byte, count int)

//go:noescape
func expandF16AVX2(out *float32, packed *byte, count int)

//go:noescape
func expandBF16AVX2(out *float32, packed *byte, count int)

//go:noescape
func expandQ8AVX2(out *float32, packed *byte, count int)
