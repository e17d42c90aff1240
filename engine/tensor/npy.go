package tensor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A .npy file is this magic, a version in two bytes, the header's length, the header as a Python dict, and the values.
const npyMagic = "\x93NUMPY"

var (
	npyType  = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// npyNumbers converts the bits of each number type, whose name ends in its size in bytes.
var npyNumbers = map[string]func(bits uint64) float32{
	"f2": func(bits uint64) float32 { return float16.Frombits(uint16(bits)).Float32() },
	"f4": func(bits uint64) float32 { return math.Float32frombits(uint32(bits)) },
	"f8": func(bits uint64) float32 { return float32(math.Float64frombits(bits)) },
	"i1": integer[int8], "i2": integer[int16], "i4": integer[int32], "i8": integer[int64],
	"u1": integer[uint64], "u2": integer[uint64], "u4": integer[uint64], "u8": integer[uint64],
	"b1": integer[uint64],
}

func integer[T int8 | int16 | int32 | int64 | uint64](bits uint64) float32 { return float32(T(bits)) }

func decodeNPY(content []byte) (*Tensor, error) {
	header, body, err := splitNPY(content)
	if err != nil {
		return nil, err
	}
	kind, order, lengths := npyType.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if kind == nil || order == nil || lengths == nil {
		return nil, fmt.Errorf("its header %.80q lacks descr, fortran_order or shape: the file is corrupt", header)
	}
	convert, known := npyNumbers[kind[2]]
	if !known {
		return nil, fmt.Errorf("it holds %.40s, and only floats, integers and booleans can be read: save array.astype('float32')", kind[0])
	}
	shape, err := parseShape(lengths[1])
	if err != nil {
		return nil, err
	}
	n, err := count(shape)
	if err != nil {
		return nil, err
	}
	size := int(kind[2][1] - '0')
	if len(body) != n*size {
		return nil, fmt.Errorf("shape %v takes %d bytes, but %d follow the header: the file is truncated or corrupt, or holds several arrays",
			shape, n*size, len(body))
	}
	x := &Tensor{shape, make([]float32, n)}
	var word [8]byte
	for i := range x.data {
		copy(word[:], body[i*size:][:size])
		if kind[1] == ">" {
			slices.Reverse(word[:size])
		}
		x.data[i] = convert(binary.LittleEndian.Uint64(word[:]))
	}
	if order[1] == "True" { // the first axis moves fastest
		reversed := x.Shape()
		slices.Reverse(reversed)
		steps := strides(reversed, reversed)
		slices.Reverse(steps)
		x = x.gather("Read", shape, steps)
	}
	return x, nil
}

func splitNPY(content []byte) (header string, body []byte, err error) {
	rest, ok := bytes.CutPrefix(content, []byte(npyMagic))
	switch {
	case bytes.HasPrefix(content, []byte("PK")):
		return "", nil, errors.New("this is a zip archive, such as .npz or .pt: write one array with numpy.save, or several with safetensors")
	case !ok:
		return "", nil, fmt.Errorf("not a .npy file: it starts with %q", content[:min(len(content), 16)])
	case len(rest) < 6:
		return "", nil, errors.New("the file is truncated before its header")
	case rest[0] < 1 || rest[0] > 3:
		return "", nil, fmt.Errorf("it has version %d.%d of the .npy format, and only 1 to 3 can be read", rest[0], rest[1])
	}
	start, length := 6, int(binary.LittleEndian.Uint32(rest[2:]))
	if rest[0] == 1 {
		start, length = 4, int(binary.LittleEndian.Uint16(rest[2:]))
	}
	if length > len(rest)-start {
		return "", nil, fmt.Errorf("its header claims %d bytes in a file of %d: it is truncated or corrupt", length, len(content))
	}
	return string(rest[start:][:length]), rest[start+length:], nil
}

func parseShape(text string) ([]int, error) {
	const maxAxes = 64 // NumPy's own limit
	var shape []int
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		length, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 wrote 3L
		if err != nil || len(shape) == maxAxes {
			return nil, fmt.Errorf("its shape (%.80s) is not a list of up to %d lengths: the file is corrupt", text, maxAxes)
		}
		shape = append(shape, length)
	}
	return shape, nil
}

func encodeNPY(w io.Writer, x *Tensor) error {
	lengths := ""
	for _, length := range x.shape {
		lengths += strconv.Itoa(length) + ","
	}
	header := "{'descr': '<f4', 'fortran_order': False, 'shape': (" + lengths + "), }"
	const before, alignment = len(npyMagic) + 4, 64
	header += strings.Repeat(" ", -(before+len(header)+1)&(alignment-1)) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))
	if _, err := w.Write(append(start, header...)); err != nil {
		return err
	}
	for values := range slices.Chunk(x.data, 1<<16) {
		if _, err := w.Write(weights.Encode(weights.F32, values)); err != nil {
			return err
		}
	}
	return nil
}
