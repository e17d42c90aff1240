package weights

import (
	"math"

	"github.com/x448/float16"
)

// encodeQ8_0 maps a block's largest magnitude to 127, and gives the same bytes as llama.cpp.
func encodeQ8_0(src []float32, dst []byte) {
	for b := range len(src) / 32 {
		block, in := dst[b*34:][:34], src[b*32:][:32]
		var largest float32
		for _, x := range in {
			largest = max(largest, x, -x)
		}
		scale := largest / 127
		putHalf(block, scale)
		inverse := reciprocal(scale)
		for i, x := range in {
			block[2+i] = byte(int8(math.Round(float64(x * inverse))))
		}
	}
}

// line is the 16 levels of a Q4_K group: code q stands for step*q - base. Neither is negative.
type line struct{ step, base float32 }

// encodeQ4K fits a line to each group of 32 values, and then stores the lines in six bits each.
func encodeQ4K(src []float32, dst []byte) {
	for b := range len(src) / 256 {
		block, in := dst[b*144:][:144], src[b*256:][:256]
		var lines [8]line
		var unit line
		for group := range lines {
			lines[group] = fitLine(in[group*32:][:32])
			unit = line{max(unit.step, lines[group].step/63), max(unit.base, lines[group].base/63)}
		}
		unit = line{float16.Fromfloat32(unit.step).Float32(), float16.Fromfloat32(unit.base).Float32()}
		clear(block)
		putHalf(block, unit.step)
		putHalf(block[2:], unit.base)
		for group, ideal := range lines {
			values := in[group*32:][:32]
			scale, minimum := roundLine(values, ideal, unit)
			putGroupScale(block[4:16], group, scale, minimum)
			inverse, base := reciprocal(unit.step*float32(scale)), unit.base*float32(minimum)
			for i, x := range values {
				block[16+group/2*32+i] |= byte(nearest((x+base)*inverse, 15)) << (group % 2 * 4)
			}
		}
	}
}

// fitLine seeks the line with the least squared error. It spreads the values
// over a little more or less than the 16 codes, and solves for each spread.
func fitLine(values []float32) line {
	var low, sumX float32
	high := values[0]
	for _, x := range values {
		low, high, sumX = min(low, x), max(high, x), sumX+x
	}
	n := float32(len(values))
	best, bestGain := line{(high - low) / 15, -low}, float32(0)
	for spread := float32(14); spread <= 16.5; spread += 0.25 {
		inverse := spread * reciprocal(high-low)
		var sumQ, sumQQ, sumQX float32
		for _, x := range values {
			q := nearest((x-low)*inverse+(15-spread)/2, 15)
			sumQ, sumQQ, sumQX = sumQ+q, sumQQ+q*q, sumQX+q*x
		}
		step := (n*sumQX - sumQ*sumX) * reciprocal(n*sumQQ-sumQ*sumQ)
		base := (step*sumQ - sumX) / n
		if base < 0 {
			step, base = sumQX*reciprocal(sumQQ), 0
		}
		// At a least-squares solution the error is the values' energy less this gain.
		if gain := step*sumQX - base*sumX; gain > bestGain {
			best, bestGain = line{step, base}, gain
		}
	}
	return best
}

// roundLine picks the best of the four whole multiples of unit that surround ideal.
func roundLine(values []float32, ideal, unit line) (scale, minimum byte) {
	lowScale := nearest(ideal.step*reciprocal(unit.step)-0.5, 62)
	lowMinimum := nearest(ideal.base*reciprocal(unit.base)-0.5, 62)
	least := float32(math.Inf(1))
	for corner := range 4 {
		s, m := lowScale+float32(corner&1), lowMinimum+float32(corner>>1)
		step, base := unit.step*s, unit.base*m
		inverse := reciprocal(step)
		var loss float32
		for _, x := range values {
			miss := step*nearest((x+base)*inverse, 15) - base - x
			loss += miss * miss
		}
		if loss < least {
			least, scale, minimum = loss, byte(s), byte(m)
		}
	}
	return scale, minimum
}

// putGroupScale is the inverse of groupScale, on bytes that start as zeros.
func putGroupScale(packed []byte, group int, scale, minimum byte) {
	if group < 4 {
		packed[group] |= scale
		packed[group+4] |= minimum
		return
	}
	packed[group+4] = scale&15 | minimum<<4
	packed[group-4] |= scale >> 4 << 6
	packed[group] |= minimum >> 4 << 6
}

// nearest rounds x to a whole number from 0 to limit.
func nearest(x float32, limit int32) float32 {
	return float32(min(max(int32(x+0.5), 0), limit))
}

// reciprocal returns 1/x, and 0 for 0, which makes a constant block all zero codes.
func reciprocal(x float32) float32 {
	if x == 0 {
		return 0
	}
	return 1 / x
}
