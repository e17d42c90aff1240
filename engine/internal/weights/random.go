package weights

import (
	"math"
	"math/rand/v2"
)

// Random returns a tensor of any format, Encodable or not, whose values are of about that size.
func Random(name string, random *rand.Rand, format Type, size float64, shape ...int) *Tensor {
	last := len(shape) - 1
	return FromBytes(name, format, randomRows(random, format, product(shape[:last]), shape[last], size), shape...)
}

// randomRows start at an odd address, as a tensor in a file may, and the padding of their last blocks is not zero.
func randomRows(random *rand.Rand, format Type, rows, columns int, size float64) []byte {
	data := make([]byte, 1, 1+rows*format.RowBytes(columns))
	if format.BlockValues() == 1 {
		row := make([]float32, columns)
		for range rows {
			for i := range row {
				row[i] = float32((random.Float64() - 0.5) * math.Sqrt(12) * size)
			}
			data = append(data, Encode(format, row)...)
		}
		return data[1:]
	}
	sample := make([]float32, 16*format.BlockValues())
	Decode(format, appendBlocks(nil, random, format, 16, 1), sample)
	var squares float64
	for _, value := range sample {
		squares += float64(value * value)
	}
	blocks := rows * format.RowBytes(columns) / format.BlockBytes()
	return appendBlocks(data, random, format, blocks, size/math.Sqrt(squares/float64(len(sample))))[1:]
}

func appendBlocks(data []byte, random *rand.Rand, format Type, blocks int, scale float64) []byte {
	for range blocks {
		start := len(data)
		for range format.BlockBytes() {
			data = append(data, byte(random.Uint32()))
		}
		factor := float32(scale * (0.5 + random.Float64()))
		for _, f := range format.Scales() {
			copy(data[start+f.Offset:], Encode(F16, []float32{factor * f.Ratio}))
		}
	}
	return data
}
