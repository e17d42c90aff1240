// Package pickle reads Python's pickles as data. It imports nothing and calls nothing: where a pickle asks for
// a call, the result is a record of that request.
//
// It is ours because gopickle allocates whatever length a file claims.
package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// maxSteps bounds time and memory. A tensor takes about 30.
const maxSteps = 4 << 20

// A value is nil, a bool, an int, a float64, a string (for bytes too), or a pointer to one of these types.
type (
	// List is a list, a tuple or a set.
	List struct{ Items []any }
	// Global is the name of a class or a function, with its module's.
	Global struct{ Name string }
	// Reference stands for data that lies outside the pickle.
	Reference struct{ ID any }
	// Object is a dict if Maker is empty, and else what calling Maker would give.
	Object struct {
		Maker     string
		Arguments []any
		Pairs     []any // each key, and then its value
		State     any
	}
)

// Load reads the pickle at the start of data, and returns its length too. allow may refuse each Global.
func Load(data []byte, allow func(name string) error) (value any, length int, err error) {
	m := &machine{data: data, memo: map[int]any{}, allow: allow}
	for range maxSteps {
		code := m.take(1)
		if m.err == nil && code[0] == '.' {
			return m.pop(), m.at, m.err
		}
		if m.err == nil {
			m.step(code[0])
		}
		if m.err != nil {
			return nil, 0, m.err
		}
	}
	return nil, 0, fmt.Errorf("its pickle is past the limit of %d steps", maxSteps)
}

// machine keeps its first error, after which its methods give zero values.
type machine struct {
	data  []byte
	at    int
	stack []any
	marks []int
	memo  map[int]any
	allow func(string) error
	err   error
}

func (m *machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *machine) corrupt() { m.fail(fmt.Errorf("its pickle is corrupt before byte %d", m.at)) }

func (m *machine) take(n int) []byte {
	if n < 0 || n > len(m.data)-m.at {
		m.fail(errors.New("its pickle is cut short: the file is truncated or corrupt; download it again"))
		return nil
	}
	m.at += n
	return m.data[m.at-n : m.at]
}

func (m *machine) unsigned(size int) int {
	var word [8]byte
	copy(word[:], m.take(size))
	return int(binary.LittleEndian.Uint64(word[:]))
}

// signed gives an integer of more than 64 bits as its bytes, since no size or offset can be one.
func (m *machine) signed(size int) any {
	if size < 0 || size > 8 {
		return string(m.take(size))
	}
	spare := 64 - 8*size
	return m.unsigned(size) << spare >> spare
}

func (m *machine) line() string {
	text := m.take(bytes.IndexByte(m.data[m.at:], '\n'))
	m.take(1)
	return string(text)
}

func (m *machine) push(value any) { m.stack = append(m.stack, value) }

func (m *machine) popMany(n int) []any {
	if n < 0 || n > len(m.stack) {
		m.corrupt()
		return make([]any, max(n, 0))
	}
	values := slices.Clone(m.stack[len(m.stack)-n:])
	m.stack = m.stack[:len(m.stack)-n]
	return values
}

func (m *machine) pop() any { return m.popMany(1)[0] }

func (m *machine) top() any {
	value := m.pop()
	m.push(value)
	return value
}

func (m *machine) popToMark() []any {
	if len(m.marks) == 0 {
		m.corrupt()
		return nil
	}
	mark := m.marks[len(m.marks)-1]
	m.marks = m.marks[:len(m.marks)-1]
	return m.popMany(len(m.stack) - mark)
}

func as[T any](m *machine, value any) *T {
	if pointer, ok := value.(*T); ok {
		return pointer
	}
	m.corrupt()
	return new(T)
}

func (m *machine) global(module, name any) {
	const maxName = 200
	moduleText, _ := module.(string)
	nameText, _ := name.(string)
	if moduleText == "" || nameText == "" || len(moduleText)+len(nameText) > maxName {
		m.corrupt()
		return
	}
	global := &Global{moduleText + "." + nameText}
	m.fail(m.allow(global.Name))
	m.push(global)
}

func (m *machine) recall(key int) {
	value, ok := m.memo[key]
	if !ok {
		m.corrupt()
	}
	m.push(value)
}

func (m *machine) extend(items []any) {
	list := as[List](m, m.top())
	list.Items = append(list.Items, items...)
}

func (m *machine) update(pairs []any) {
	if len(pairs)%2 != 0 {
		m.corrupt()
	}
	object := as[Object](m, m.top())
	object.Pairs = append(object.Pairs, pairs...)
}

// step does one instruction of protocols 2 to 5. The comments give the names that Python's pickletools has for them.
func (m *machine) step(code byte) {
	switch code {
	case 0x80: // PROTO
		m.take(1)
	case 0x95: // FRAME
		m.take(8)
	case '(': // MARK
		m.marks = append(m.marks, len(m.stack))
	case '0': // POP
		m.pop()
	case '1': // POP_MARK
		m.popToMark()

	case 'N': // NONE
		m.push(nil)
	case 0x88, 0x89: // NEWTRUE, NEWFALSE
		m.push(code == 0x88)
	case 'K': // BININT1
		m.push(m.unsigned(1))
	case 'M': // BININT2
		m.push(m.unsigned(2))
	case 'J': // BININT
		m.push(m.signed(4))
	case 0x8a: // LONG1
		m.push(m.signed(m.unsigned(1)))
	case 0x8b: // LONG4
		m.push(m.signed(m.unsigned(4)))
	case 'G': // BINFLOAT
		var word [8]byte
		copy(word[:], m.take(8))
		m.push(math.Float64frombits(binary.BigEndian.Uint64(word[:])))
	case 'U', 'C', 0x8c: // SHORT_BINSTRING, SHORT_BINBYTES, SHORT_BINUNICODE
		m.push(string(m.take(m.unsigned(1))))
	case 'T', 'B', 'X': // BINSTRING, BINBYTES, BINUNICODE
		m.push(string(m.take(m.unsigned(4))))
	case 0x8d, 0x8e, 0x96: // BINUNICODE8, BINBYTES8, BYTEARRAY8
		m.push(string(m.take(m.unsigned(8))))

	case ')', ']', 0x8f: // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
		m.push(&List{})
	case 0x85, 0x86, 0x87: // TUPLE1, TUPLE2, TUPLE3
		m.push(&List{m.popMany(int(code) - 0x84)})
	case 't', 0x91: // TUPLE, FROZENSET
		m.push(&List{m.popToMark()})
	case 'a': // APPEND
		m.extend(m.popMany(1))
	case 'e', 0x90: // APPENDS, ADDITEMS
		m.extend(m.popToMark())
	case '}': // EMPTY_DICT
		m.push(&Object{})
	case 's': // SETITEM
		m.update(m.popMany(2))
	case 'u': // SETITEMS
		m.update(m.popToMark())

	case 'q': // BINPUT
		m.memo[m.unsigned(1)] = m.top()
	case 'r': // LONG_BINPUT
		m.memo[m.unsigned(4)] = m.top()
	case 0x94: // MEMOIZE
		m.memo[len(m.memo)] = m.top()
	case 'h': // BINGET
		m.recall(m.unsigned(1))
	case 'j': // LONG_BINGET
		m.recall(m.unsigned(4))

	case 'c': // GLOBAL
		m.global(m.line(), m.line())
	case 0x93: // STACK_GLOBAL
		names := m.popMany(2)
		m.global(names[0], names[1])
	case 'R', 0x81: // REDUCE, NEWOBJ
		call := m.popMany(2)
		m.push(&Object{Maker: as[Global](m, call[0]).Name, Arguments: as[List](m, call[1]).Items})
	case 'b': // BUILD
		state := m.pop()
		as[Object](m, m.top()).State = state
	case 'Q': // BINPERSID
		m.push(&Reference{m.pop()})
	default:
		m.fail(fmt.Errorf("its pickle has the instruction %#x at byte %d, which torch.save does not write", code, m.at-1))
	}
}
