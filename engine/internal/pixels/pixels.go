// Package pixels holds a picture's values as graphs have them, with the channels last.
package pixels

import (
	"fmt"
	"runtime"
	"sync"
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

// transposed works in strips, so that both sides stay in the processor's cache, and shares a large picture among threads.
func transposed(matrix []float32, rows, columns int) []float32 {
	const strip, leastShare = 64, 1 << 17
	result := make([]float32, len(matrix))
	across := (columns + strip - 1) / strip
	squares := (rows + strip - 1) / strip * across
	shares := max(1, min(runtime.GOMAXPROCS(0), len(matrix)/leastShare))
	var workers sync.WaitGroup
	for share := range shares {
		workers.Go(func() {
			for square := squares * share / shares; square < squares*(share+1)/shares; square++ {
				top, left := square/across*strip, square%across*strip
				for column := left; column < min(left+strip, columns); column++ {
					from, to := matrix[top*columns+column:], result[column*rows+top:][:min(strip, rows-top)]
					for i := range to {
						to[i] = from[i*columns]
					}
				}
			}
		})
	}
	workers.Wait()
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
	for i, value := range p.Data {
		if value-value != 0 {
			return fmt.Sprintf("%v at [%d, %d, %d]", value, i%p.Channels, i/p.Channels/p.Width, i/p.Channels%p.Width)
		}
	}
	return ""
}
