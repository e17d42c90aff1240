package tensor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A .npy file is this magic, a version in two bytes, the header's length, the header as a Python dict, and the values.
const npyMagic = "\x93NUMPY"

var (
	npyType  = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

var errNotNumbers = errors.New("text, times or Python objects, and only floats, integers and booleans can be read")

// decodeNPY also counts the values that did not survive as a float32.
func decodeNPY(content []byte) (x *Tensor, lost int, err error) {
	header, body, err := splitNPY(content)
	if err != nil {
		return nil, 0, err
	}
	kind, order, lengths := npyType.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if kind == nil || order == nil || lengths == nil {
		return nil, 0, fmt.Errorf("its header %.80q lacks descr, fortran_order or shape: the file is corrupt", header)
	}
	number, known := weights.FindNumber(weights.NumPyNumbers[kind[2]])
	if !known && strings.IndexAny(kind[2], "USOMm") == 0 {
		return nil, 0, fmt.Errorf("it holds %.40s, which is %w", kind[0], errNotNumbers)
	}
	if !known {
		return nil, 0, fmt.Errorf("it holds %.40s, and only floats, integers and booleans can be read: save array.astype('float32')", kind[0])
	}
	shape, err := parseShape(lengths[1])
	if err != nil {
		return nil, 0, err
	}
	n, err := count(shape)
	if err != nil {
		return nil, 0, err
	}
	size := number.Size
	if len(body) != n*size {
		return nil, 0, fmt.Errorf("shape %v takes %d bytes, but %d follow the header: the file is truncated or corrupt, or holds several arrays",
			shape, n*size, len(body))
	}
	if err := checkRoom(shape, valueBytes*n); err != nil {
		return nil, 0, err
	}
	x = &Tensor{shape, make([]float32, n)}
	for i := range x.data {
		var survives bool
		if x.data[i], survives = number.Read(body[i*size:], kind[1] == ">"); !survives {
			lost++
		}
	}
	if order[1] == "True" { // the first axis moves fastest
		reversed := x.Shape()
		slices.Reverse(reversed)
		steps := strides(reversed, reversed)
		slices.Reverse(steps)
		x = x.strided("Read", shape, steps)
	}
	return x, lost, nil
}

func splitNPY(content []byte) (header string, body []byte, err error) {
	rest, ok := bytes.CutPrefix(content, []byte(npyMagic))
	switch {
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
