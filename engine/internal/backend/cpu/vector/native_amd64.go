package vector

import (
	"maps"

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
		largest: largestAVX2, exponentiate: exponentiateAVX2, silu: siluAVX2, geluTanh: geluTanhAVX2,
		sum: sumAVX2, squares: squaresAVX2, bounds: boundsAVX2, transpose: transposeAVX2,
		combine: map[Operator]combineKernel{
			Add: addAVX2, Subtract: subtractAVX2, Multiply: multiplyAVX2, Divide: divideAVX2,
			Less: lessAVX2, LessEqual: lessEqualAVX2, Equal: equalAVX2, NotEqual: notEqualAVX2,
		},
		dots: dotsKernels{
			weights.F32: dotsF32, weights.F16: dotsF16, weights.BF16: dotsBF16, weights.Q8_0: dotsQ8_0,
			weights.Q4_0: dotsQ4_0, weights.Q4_1: dotsQ4_1, weights.Q5_0: dotsQ5_0, weights.Q5_1: dotsQ5_1, weights.IQ4NL: dotsIQ4NL,
			weights.Q2K: dotsQ2K, weights.Q3K: dotsQ3K, weights.Q4K: dotsQ4K, weights.Q5K: dotsQ5K, weights.Q6K: dotsQ6K,
		},
		expand: expandKernels{
			weights.F32: expandF32, weights.F16: expandF16, weights.BF16: expandBF16, weights.Q8_0: expandQ8_0,
			weights.Q4_0: expandQ4_0, weights.Q4_1: expandQ4_1, weights.Q5_0: expandQ5_0, weights.Q5_1: expandQ5_1, weights.IQ4NL: expandIQ4NL,
			weights.Q2K: expandQ2K, weights.Q3K: expandQ3K, weights.Q4K: expandQ4K, weights.Q5K: expandQ5K, weights.Q6K: expandQ6K,
		},
	}
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512VL || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512BW {
		return []*Unit{avx2}
	}
	avx512 := *avx2
	avx512.Name, avx512.tile, avx512.tileRows, avx512.weigh, avx512.dots = "AVX-512", tileAVX512, 6, weighAVX512, maps.Clone(avx2.dots)
	maps.Copy(avx512.dots, dotsKernels{weights.F32: dotsF32AVX512, weights.F16: dotsF16AVX512, weights.BF16: dotsBF16AVX512, weights.Q8_0: dotsQ8_0AVX512})
	return []*Unit{&avx512, avx2}
}

func dotsF32(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsF16(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsBF16(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ8_0(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ4_0(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ4_1(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ5_0(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ5_1(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsIQ4NL(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ2K(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ3K(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ4K(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ5K(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ6K(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsF32AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsF16AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsBF16AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)
func dotsQ8_0AVX512(out *float32, count int, rows *byte, stride int, x *float32, columns int)

func expandF32(out *float32, packed *byte, count int)
func expandF16(out *float32, packed *byte, count int)
func expandBF16(out *float32, packed *byte, count int)
func expandQ8_0(out *float32, packed *byte, count int)
func expandQ4_0(out *float32, packed *byte, count int)
func expandQ4_1(out *float32, packed *byte, count int)
func expandQ5_0(out *float32, packed *byte, count int)
func expandQ5_1(out *float32, packed *byte, count int)
func expandIQ4NL(out *float32, packed *byte, count int)
func expandQ2K(out *float32, packed *byte, count int)
func expandQ3K(out *float32, packed *byte, count int)
func expandQ4K(out *float32, packed *byte, count int)
func expandQ5K(out *float32, packed *byte, count int)
func expandQ6K(out *float32, packed *byte, count int)

func largestAVX2(x *float32, count int) float32
func exponentiateAVX2(x *float32, count int, top float32) float32
func siluAVX2(x *float32, count int)
func geluTanhAVX2(x *float32, count int)

func addAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func subtractAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func multiplyAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func divideAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func lessAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func lessEqualAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func equalAVX2(out, a *float32, aStep int, b *float32, bStep, count int)
func notEqualAVX2(out, a *float32, aStep int, b *float32, bStep, count int)

func sumAVX2(x *float32, count int) float64
func squaresAVX2(x *float32, count int, centre float64) float64
func boundsAVX2(x *float32, count int) (low, high float32, hasNaN bool)
func transposeAVX2(out *float32, outStride int, x *float32, xStride, columns int)

func tileAVX2(out *float32, outStride int, x *float32, xStride int, w *float32, wStride, count, columns int)
func weighAVX2(out *float32, columns int, factors *float32, count int, rows *float32, stride int)
func tileAVX512(out *float32, outStride int, x *float32, xStride int, w *float32, wStride, count, columns int)
func weighAVX512(out *float32, columns int, factors *float32, count int, rows *float32, stride int)
