// Package pixels holds a picture's values as graphs have them, with the channels last.
package pixels

import (
	"fmt"
	"slices"
)

// Grid is values [Height, Width, Channels].
type Grid struct {
	Height, Width, Channels int
	Data                    []float32
}

// FromPlanes makes a grid of values [channels, height, width].
func FromPlanes(planes []float32, channels, height, width int) Grid {
	return Grid{Height: height, Width: width, Channels: channels, Data: transposed(planes, channels, height*width)}
}

// Planes returns the values as [Channels, Height, Width].
func (p Grid) Planes() []float32 { return transposed(p.Data, p.Height*p.Width, p.Channels) }

// transposed works in strips, so that both sides stay in the processor's cache.
func transposed(matrix []float32, rows, columns int) []float32 {
	const strip = 64
	result := make([]float32, len(matrix))
	for top := 0; top < rows; top += strip {
		for left := 0; left < columns; left += strip {
			for column := left; column < min(left+strip, columns); column++ {
				for row := top; row < min(top+strip, rows); row++ {
					result[column*rows+row] = matrix[row*columns+column]
				}
			}
		}
	}
	return result
}

// Line returns the pixels of a line from one column on.
func (p Grid) Line(line, column int) []float32 {
	return p.Data[(line*p.Width+column)*p.Channels : (line+1)*p.Width*p.Channels]
}

// Part returns a copy of a rectangle. Where that reaches past the right or the bottom, the last pixel repeats.
func (p Grid) Part(top, left, height, width int) Grid {
	part := Grid{Height: height, Width: width, Channels: p.Channels, Data: make([]float32, height*width*p.Channels)}
	for i := range height {
		to, line := part.Line(i, 0), min(top+i, p.Height-1)
		for to = to[copy(to, p.Line(line, left)):]; len(to) > 0; {
			to = to[copy(to, p.Line(line, p.Width-1)):]
		}
	}
	return part
}

// FirstNotFinite describes the first value that is NaN or infinite, or returns "".
func (p Grid) FirstNotFinite() string {
	i := slices.IndexFunc(p.Data, func(value float32) bool { return value-value != 0 })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("%v at [%d, %d, %d]", p.Data[i], i%p.Channels, i/p.Channels/p.Width, i/p.Channels%p.Width)
}
