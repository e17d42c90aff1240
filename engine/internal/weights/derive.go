package weights

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// once returns the tensor derived from t under key, and builds it on first use.
func (t *Tensor) once(key string, build func() *Tensor) *Tensor {
	result, ok := t.derived.Load(key)
	if !ok {
		result, _ = t.derived.LoadOrStore(key, build())
	}
	return result.(*Tensor) //nolint:forcetypeassert // only tensors are stored
}

// view returns a tensor that reads t in any order, so that evicting any of it evicts all of t.
func (t *Tensor) view(format Type, shape []int, read func(from, to int) []byte) *Tensor {
	return &Tensor{Name: t.Name, Shape: shape, Type: format, read: read, evict: func(int, int) { t.Evict() }}
}

// Renamed returns the same data under another name.
func (t *Tensor) Renamed(name string) *Tensor {
	if name == t.Name {
		return t
	}
	return t.once("name "+name, func() *Tensor {
		return &Tensor{Name: name, Shape: t.Shape, Type: t.Type, read: t.read, evict: t.evict, regrouping: t.regrouping}
	})
}

// RowRange returns rows [from, to) as a matrix. Of a vector it returns those
// elements, so that a fused projection's bias splits as its matrix does.
func (t *Tensor) RowRange(from, to int) *Tensor {
	if len(t.Shape) == 1 {
		return t.Reshaped(t.Shape[0], 1).RowRange(from, to).Reshaped(to - from)
	}
	t.checkRange(from, to, t.Rows())
	return t.once(fmt.Sprint("rows ", from, to), func() *Tensor {
		return &Tensor{
			Name: t.Name, Shape: []int{to - from, t.Columns()}, Type: t.Type,
			read:  func(a, b int) []byte { return t.read(from+a, from+b) },
			evict: func(a, b int) { t.evictRows(from+a, from+b) },
		}
	})
}

// Reshaped returns the same values in another shape. A block type becomes F32
// if the rows of either shape end inside a block.
func (t *Tensor) Reshaped(shape ...int) *Tensor {
	if product(shape) != product(t.Shape) {
		panic(fmt.Sprintf("weights: %s, of shape %v, cannot take shape %v", t.Name, t.Shape, shape))
	}
	if slices.Equal(shape, t.Shape) {
		return t
	}
	return t.once(fmt.Sprint("shape ", shape), func() *Tensor {
		result := t.view(t.Type, slices.Clone(shape), t.read)
		if result.Columns() == t.Columns() {
			result.evict = t.evict
			return result
		}
		if block := t.Type.BlockValues(); t.Columns()%block != 0 || result.Columns()%block != 0 {
			return t.As(F32).Reshaped(shape...)
		}
		oldRow, newRow := max(t.rowBytes(), 1), result.rowBytes()
		result.read = func(from, to int) []byte {
			start, end := from*newRow, to*newRow
			return t.read(start/oldRow, (end+oldRow-1)/oldRow)[start%oldRow:][:end-start]
		}
		return result
	})
}

// Transposed swaps the last two axes. A block type becomes F32, since its blocks run along rows.
func (t *Tensor) Transposed() *Tensor {
	last := len(t.Shape) - 1
	if last < 1 {
		return t
	}
	if t.Type.BlockValues() > 1 {
		return t.As(F32).Transposed()
	}
	return t.once("transposed", func() *Tensor {
		height, width, size := t.Shape[last-1], t.Shape[last], t.Type.BlockBytes()
		shape := append(slices.Clone(t.Shape[:last-1]), width, height)
		result := t.view(t.Type, shape, func(from, to int) []byte {
			out := make([]byte, (to-from)*height*size)
			for row := from; row < to; {
				matrix, column := row/width, row%width
				count := min(width-column, to-row)
				in := t.read(matrix*height, (matrix+1)*height)
				transpose(out[(row-from)*height*size:], in[column*size:], height, width, count, size)
				row += count
			}
			return out
		})
		result.derived.Store("transposed", t)
		return result
	})
}

// transpose writes the first count columns of in, [height, width], as the rows
// of out. It works in strips so that both sides stay in the processor's cache.
func transpose(out, in []byte, height, width, count, size int) {
	const strip = 32
	for top := 0; top < height; top += strip {
		for column := range count {
			for row := top; row < min(top+strip, height); row++ {
				to, from := out[(column*height+row)*size:], in[(row*width+column)*size:]
				if size == 4 {
					*(*[4]byte)(to) = [4]byte(from)
				} else {
					*(*[2]byte)(to) = [2]byte(from)
				}
			}
		}
	}
}

// As returns t in another number format, which must be Encodable: it quantises, narrows or expands.
func (t *Tensor) As(format Type) *Tensor {
	if format == t.Type {
		return t
	}
	return t.once("as "+format.String(), func() *Tensor { return t.recoded(format, func(int, []float32) {}) })
}

// Mapped returns an F32 tensor of change applied to each value. Equal keys must mean equal functions.
func (t *Tensor) Mapped(key string, change func(float32) float32) *Tensor {
	return t.once("mapped "+key, func() *Tensor {
		return t.recoded(F32, func(_ int, row []float32) {
			for i, x := range row {
				row[i] = change(x)
			}
		})
	})
}

// Changed returns an F32 tensor of t's rows as change leaves them. Unlike other derivations it is new each time.
func (t *Tensor) Changed(change func(row int, values []float32)) *Tensor {
	return t.recoded(F32, change)
}

// recoded returns a tensor whose rows are t's, decoded, changed in place and encoded in format.
func (t *Tensor) recoded(format Type, change func(row int, values []float32)) *Tensor {
	oldRow := t.rowBytes()
	read := func(from, to int) []byte {
		in := t.read(from, to)
		return encodeRows(format, to-from, t.Columns(), func(row int, values []float32) {
			Decode(t.Type, in[row*oldRow:], values)
			change(from+row, values)
		})
	}
	return &Tensor{Name: t.Name, Shape: t.Shape, Type: format, read: read, evict: t.evict}
}

// encodeRows packs the rows that fill gives, on as many threads as they are worth.
func encodeRows(format Type, rows, columns int, fill func(row int, values []float32)) []byte {
	const valuesWorthAThread = 1 << 16
	size := format.RowBytes(columns)
	out := make([]byte, rows*size)
	threads := min(runtime.GOMAXPROCS(0), 1+rows*columns/valuesWorthAThread)
	var group sync.WaitGroup
	for thread := range threads {
		group.Go(func() {
			values := make([]float32, columns)
			for row := rows * thread / threads; row < rows*(thread+1)/threads; row++ {
				fill(row, values)
				encodeRow(format, values, out[row*size:])
			}
		})
	}
	group.Wait()
	return out
}

// TakeRows returns the matrix whose row i is t's row order[i]. Rows stay packed.
func (t *Tensor) TakeRows(order []int) *Tensor {
	order = slices.Clone(order)
	for _, row := range order {
		t.checkRange(row, row+1, t.Rows())
	}
	return t.once(fmt.Sprint("take ", order), func() *Tensor {
		size := t.rowBytes()
		return t.view(t.Type, []int{len(order), t.Columns()}, func(from, to int) []byte {
			if from == to {
				return nil
			}
			first := slices.Min(order[from:to])
			in := t.read(first, slices.Max(order[from:to])+1)
			out := make([]byte, 0, (to-from)*size)
			for _, row := range order[from:to] {
				out = append(out, in[(row-first)*size:][:size]...)
			}
			return out
		})
	})
}

// Concat returns the matrix of the rows of all parts, which must have as many
// columns as each other. Parts of different types become F32. Rows that lie in one part are read where they are.
func Concat(name string, parts ...*Tensor) *Tensor {
	parts = slices.Clone(parts)
	first, key, rows := parts[0], []byte("concat "+name), 0
	format := first.Type
	for _, part := range parts {
		if part.Columns() != first.Columns() {
			panic(fmt.Sprintf("weights: cannot join %s %v to %s %v", part.Name, part.Shape, first.Name, first.Shape))
		}
		if part.Type != first.Type {
			format = F32
		}
		key, rows = fmt.Appendf(key, " %p", part), rows+part.Rows()
	}
	each := func(from, to int, visit func(part *Tensor, from, to int)) {
		for _, part := range parts {
			if a, b := max(from, 0), min(to, part.Rows()); a < b {
				visit(part, a, b)
			}
			from, to = from-part.Rows(), to-part.Rows()
		}
	}
	// A part that is in no file is a user's replacement. Were another to remember the result, it would keep every replacement alive.
	keeper := parts[max(slices.IndexFunc(parts, func(part *Tensor) bool { return part.evict == nil }), 0)]
	return keeper.once(string(key), func() *Tensor {
		return &Tensor{
			Name: name, Shape: []int{rows, first.Columns()}, Type: format,
			evict: func(from, to int) { each(from, to, (*Tensor).evictRows) },
			read: func(from, to int) []byte {
				var pieces [][]byte
				each(from, to, func(part *Tensor, a, b int) { pieces = append(pieces, part.As(format).read(a, b)) })
				if len(pieces) == 1 {
					return pieces[0]
				}
				return slices.Concat(pieces...)
			},
		}
	})
}
