package gguf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A file is a header, metadata, a list of tensors and their aligned data. These bound all but the data.
const (
	maxHeaderBytes = 256 << 20
	maxItems       = 4 << 20 // keys, tensors and items of arrays, in all
	maxAxes        = 4
)

// The types of a metadata value.
const (
	typeUint8 = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

// typeNames is for the message that refuses a type which package weights lacks.
var typeNames = map[int]string{
	9: "Q8_1", 15: "Q8_K", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 41: "Q1_0", 42: "Q2_0", 43: "F8_E4M3",
}

// cursor reads a header. After its first error it gives zeros, so that callers check once.
type cursor struct {
	data      []byte
	at, items int
	err       error
}

func (c *cursor) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *cursor) take(size int) []byte {
	if c.err != nil || size > min(len(c.data), maxHeaderBytes)-c.at {
		c.fail("its header needs %d bytes at byte %d of %d: the file is truncated or corrupt; download it again", size, c.at, len(c.data))
		return make([]byte, min(size, 8))
	}
	c.at += size
	return c.data[c.at-size : c.at]
}

func (c *cursor) uint32() int { return int(binary.LittleEndian.Uint32(c.take(4))) }

// size reads 64 bits, and holds a false value where sums of it cannot overflow.
func (c *cursor) size() int { return int(min(binary.LittleEndian.Uint64(c.take(8)), 1<<60)) }

// count reads the length of a list, which can then be allocated safely.
func (c *cursor) count() int {
	n := c.size()
	if c.items += n; c.err != nil || c.items > maxItems || n > len(c.data)-c.at {
		c.fail("its header claims a list of %d items at byte %d (the limit is %d in all): the file is truncated or corrupt", n, c.at, maxItems)
		return 0
	}
	return n
}

func (c *cursor) string() string { return string(c.take(c.size())) }

// number gives a boolean as 0 or 1.
func (c *cursor) number(kind int) float64 {
	switch kind {
	case typeUint8, typeBool:
		return float64(c.take(1)[0])
	case typeInt8:
		return float64(int8(c.take(1)[0]))
	case typeUint16:
		return float64(binary.LittleEndian.Uint16(c.take(2)))
	case typeInt16:
		return float64(int16(binary.LittleEndian.Uint16(c.take(2))))
	case typeUint32:
		return float64(c.uint32())
	case typeInt32:
		return float64(int32(c.uint32()))
	case typeFloat32:
		return float64(math.Float32frombits(uint32(c.uint32())))
	case typeUint64:
		return float64(binary.LittleEndian.Uint64(c.take(8)))
	case typeInt64:
		return float64(int64(binary.LittleEndian.Uint64(c.take(8))))
	case typeFloat64:
		return math.Float64frombits(binary.LittleEndian.Uint64(c.take(8)))
	}
	c.fail("a metadata value before byte %d has type %d, which is unknown or a nested array", c.at, kind)
	return 0
}

// value returns a float64, a string, or a slice of either.
func (c *cursor) value() any {
	switch kind := c.uint32(); kind {
	case typeString:
		return c.string()
	case typeArray:
		if kind = c.uint32(); kind == typeString {
			return list(c, c.string)
		}
		return list(c, func() float64 { return c.number(kind) })
	case typeFloat32: // as the config had it: 1e-05, not 9.999999747e-06
		shortest, _ := strconv.ParseFloat(strconv.FormatFloat(c.number(kind), 'g', -1, 32), 64)
		return shortest
	default:
		return c.number(kind)
	}
}

func list[T any](c *cursor, item func() T) []T {
	items := make([]T, c.count())
	for i := 0; i < len(items) && c.err == nil; i++ {
		items[i] = item()
	}
	return items
}

// placement is an entry in the list of tensors. Its offset counts from the start of the data.
type placement struct {
	name         string
	shape        []int
	kind, offset int
}

func (c *cursor) placement() placement {
	p := placement{name: c.string()}
	axes := c.uint32()
	if axes > maxAxes {
		c.fail("tensor %.100s has %d axes: the file is corrupt", p.name, axes)
	}
	for range min(axes, maxAxes) {
		p.shape = append(p.shape, c.size())
	}
	slices.Reverse(p.shape) // GGUF lists the innermost axis first
	p.kind, p.offset = c.uint32(), c.size()
	return p
}

// parse returns a file's metadata, and adds its tensors to tensors, and those of rare types to expanded too.
func parse(file *weights.File, tensors map[string]*weights.Tensor, expanded *expansion) (map[string]any, error) {
	c := &cursor{data: file.Bytes()}
	if start := c.take(len(magic)); string(start) != magic {
		return nil, fmt.Errorf("not a GGUF file: it starts with %q", c.data[:min(len(c.data), 16)])
	}
	if version := c.uint32(); c.err == nil && version != 2 && version != 3 {
		return nil, fmt.Errorf("it is GGUF version %d, and only little-endian versions 2 and 3 are read", version)
	}
	tensorCount, keyCount := c.count(), c.count()
	values := map[string]any{}
	for i := 0; i < keyCount && c.err == nil; i++ {
		key := c.string()
		values[key] = c.value()
	}
	var placements []placement
	for i := 0; i < tensorCount && c.err == nil; i++ {
		placements = append(placements, c.placement())
	}
	if c.err != nil {
		return nil, c.err
	}
	m := metadata{values: values, read: map[string]bool{}}
	alignment := m.whole("general.alignment", 32)
	if m.err != nil || alignment == 0 {
		return nil, cmp.Or(m.err, errors.New("general.alignment is 0"))
	}
	aligned := func(offset int) int { return (offset + alignment - 1) / alignment * alignment }

	slices.SortStableFunc(placements, func(a, b placement) int { return cmp.Compare(a.offset, b.offset) })
	end := 0
	for _, p := range placements {
		if p.offset != aligned(end) || tensors[p.name] != nil {
			return nil, fmt.Errorf("tensor %s is listed twice, or starts at byte %d of the data and not at %d: the file is corrupt", p.name, p.offset, aligned(end))
		}
		if rare, ok := weights.ExpandedFromGGML(p.kind); ok {
			t, stored, err := rare.Tensor(p.name, p.shape, file, aligned(c.at)+p.offset)
			if err != nil {
				return nil, err
			}
			expanded.add(rare, stored, t.Size())
			tensors[p.name], end = t, p.offset+stored
			continue
		}
		t, err := p.tensor(file, aligned(c.at))
		if err != nil {
			return nil, err
		}
		tensors[p.name], end = t, p.offset+t.Size()
	}
	return values, nil
}

func (p placement) tensor(file *weights.File, dataStart int) (*weights.Tensor, error) {
	format, ok := weights.FromGGML(p.kind)
	if !ok {
		return nil, fmt.Errorf("tensor %s has type %s (%d), which is not supported; choose a file such as Q4_K_M, Q6_K or Q8_0",
			p.name, cmp.Or(typeNames[p.kind], "unknown"), p.kind)
	}
	size, err := weights.StoredSize(format, p.shape)
	if err != nil {
		return nil, fmt.Errorf("tensor %s: %w", p.name, err)
	}
	if size == 0 || len(p.shape) == 0 && format.BlockValues() > 1 || len(p.shape) > 0 && p.shape[len(p.shape)-1]%format.BlockValues() != 0 {
		return nil, fmt.Errorf("tensor %s has shape %v, whose rows are not whole %v blocks: the file is corrupt", p.name, p.shape, format)
	}
	return weights.FromSpans(p.name, format, p.shape, weights.Span{File: file, Offset: dataStart + p.offset, Size: size})
}
