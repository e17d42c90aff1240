package shader

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// fields lists, for each block type, the (offset, size) of a block's parts, in the order in which wgsl/formats expects them.
// On the device a row holds the first part of all its blocks, then the second, and so on: in a file most blocks
// straddle words, and this way every load is aligned.
var fields = map[weights.Type][][2]int{
	weights.Q8_0:  {{2, 32}, {0, 2}},
	weights.Q4_0:  {{2, 16}, {0, 2}},
	weights.Q4_1:  {{4, 16}, {0, 4}},
	weights.Q5_0:  {{6, 16}, {2, 4}, {0, 2}},
	weights.Q5_1:  {{8, 16}, {0, 8}},
	weights.IQ4NL: {{2, 16}, {0, 2}},
	weights.Q2K:   {{16, 64}, {0, 16}, {80, 4}},
	weights.Q3K:   {{0, 96}, {96, 12}, {108, 2}},
	weights.Q6K:   {{0, 208}, {208, 2}},
}

// RowBytes is the size of a row on the device.
func RowBytes(format weights.Type, columns int) int {
	if fields[format] == nil {
		return format.RowBytes(columns)
	}
	return (format.RowBytes(columns) + 7) / 8 * 8
}

// Pack copies whole rows from their stored form to the form that accessors read.
func Pack(dst, src []byte, format weights.Type, columns int) {
	parts := fields[format]
	if parts == nil {
		copy(dst, src)
		return
	}
	stored, packed, block := format.RowBytes(columns), RowBytes(format, columns), format.BlockBytes()
	for ; len(src) > 0; src, dst = src[stored:], dst[packed:] {
		at := 0
		for _, part := range parts {
			for start := part[0]; start < stored; start += block {
				at += copy(dst[at:], src[start:start+part[1]])
			}
		}
	}
}
