package preprocess

import (
	"image"
	"math"
)

// raster is a picture as Pillow holds it: rows of red, green and blue bytes.
type raster struct {
	size   image.Point
	values []uint8
}

// flatten lays a picture on white, as transformers does with one that has transparency.
func flatten(picture image.Image) raster {
	bounds := picture.Bounds()
	r := raster{size: bounds.Size(), values: make([]uint8, 0, 3*bounds.Dx()*bounds.Dy())}
	at := func(x, y int) (r, g, b, a uint32) { return picture.At(x, y).RGBA() }
	if direct, ok := picture.(image.RGBA64Image); ok { // it does not allocate for each pixel
		at = func(x, y int) (r, g, b, a uint32) { return direct.RGBA64At(x, y).RGBA() }
	}
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			red, green, blue, alpha := at(x, y)
			for _, value := range [...]uint32{red, green, blue} {
				r.values = append(r.values, uint8((min(value+0xffff-alpha, 0xffff)+0x80)/0x101))
			}
		}
	}
	return r
}

// filter is a resampling kernel, which is zero from radius on.
type filter struct {
	radius float64
	weight func(distance float64) float64
}

// filters holds the kernels by Pillow's numbers, which processor configs use.
var filters = map[int]filter{
	lanczos:  {3, func(x float64) float64 { return sinc(x) * sinc(x/3) }},
	bilinear: {1, func(x float64) float64 { return 1 - x }},
	bicubic: {2, func(x float64) float64 { // Keys 1981, with a = -0.5
		if x < 1 {
			return (1.5*x-2.5)*x*x + 1
		}
		return ((-0.5*x+2.5)*x-4)*x + 2
	}},
}

const (
	lanczos  = 1
	bilinear = 2
	bicubic  = 3
)

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// fractionBits is the precision of Pillow's weights. Matching it, and its rounding to bytes between
// the two passes, gives the very pixels of transformers' processors.
const fractionBits = 22

// taps returns the first source index that one of to outputs reads, and the weights from there on.
func (f filter) taps(index, from, to int) (first int, weights []int32) {
	scale := float64(from) / float64(to)
	stretch, centre := max(scale, 1), (float64(index)+0.5)*scale
	first = max(int(centre-f.radius*stretch+0.5), 0)
	exact, sum := make([]float64, min(int(centre+f.radius*stretch+0.5), from)-first), 0.0
	for i := range exact {
		if distance := math.Abs(float64(first+i)-centre+0.5) / stretch; distance < f.radius {
			exact[i] = f.weight(distance)
			sum += exact[i]
		}
	}
	for _, weight := range exact {
		weights = append(weights, int32(math.Round(weight/sum*(1<<fractionBits))))
	}
	return first, weights
}

// resample changes the length of the middle axis of values [outer, from, inner].
func (f filter) resample(values []uint8, from, to, inner int) []uint8 {
	if from == to {
		return values
	}
	outer := len(values) / (from * inner)
	result, sums := make([]uint8, outer*to*inner), make([]int32, inner)
	firsts, weights := make([]int, to), make([][]int32, to)
	for index := range to {
		firsts[index], weights[index] = f.taps(index, from, to)
	}
	for line := range outer * to {
		index := line % to
		source := values[(line/to*from+firsts[index])*inner:]
		clear(sums)
		for tap, weight := range weights[index] {
			for i, value := range source[tap*inner:][:inner] {
				sums[i] += weight * int32(value)
			}
		}
		for i, sum := range sums {
			result[line*inner+i] = uint8(min(max((sum+1<<(fractionBits-1))>>fractionBits, 0), 255))
		}
	}
	return result
}

// resize works across and then down, unless the height shrinks far more than the width. That is Pillow 13's order.
func (f filter) resize(r raster, size image.Point) raster {
	if lost := r.size.Sub(size); lost.Y > max(2*lost.X, 0) {
		r = raster{image.Pt(r.size.X, size.Y), f.resample(r.values, r.size.Y, size.Y, 3*r.size.X)}
	}
	values := f.resample(r.values, r.size.X, size.X, 3)
	return raster{size, f.resample(values, r.size.Y, size.Y, 3*size.X)}
}
