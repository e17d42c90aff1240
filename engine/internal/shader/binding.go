package shader

import (
	"regexp"
	"strconv"
	"strings"
)

// Access is how a kernel binds a buffer.
type Access int

// The kinds of access.
const (
	Read Access = iota
	Write
	Uniform
)

// Binding is a buffer that a kernel needs. The host finds it by name, so its number is free to choose.
type Binding struct {
	Name   string
	Number int
	Access Access
	Type   string
	line   int
}

const accessorSuffix = "_data"

var (
	bindingLine   = regexp.MustCompile(`((?:@(?:group|binding)\s*\(\s*\w+\s*\)\s*){2})var\s*<\s*(\w+)\s*(?:,\s*(\w+)\s*)?>\s*(\w+)\s*:\s*([^;]*);`)
	bindingNumber = regexp.MustCompile(`@binding\s*\(\s*(\d+)`)
	groupZero     = regexp.MustCompile(`@group\s*\(\s*0[ui]?\s*\)`)
)

func (k *Kernel) findBindings(code string) ([]Binding, error) {
	var bindings []Binding
	for _, at := range bindingLine.FindAllStringSubmatchIndex(code, -1) {
		attributes := code[at[2]:at[3]]
		b := Binding{Name: code[at[8]:at[9]], Type: code[at[10]:at[11]], line: 1 + strings.Count(code[:at[0]], "\n")}
		number := bindingNumber.FindStringSubmatch(attributes)
		if number == nil || !groupZero.MatchString(attributes) {
			return nil, k.fault(b.line, "%s needs @group(0) and a number in @binding", b.Name)
		}
		b.Number, _ = strconv.Atoi(number[1])
		if code[at[4]:at[5]] == "uniform" {
			b.Access = Uniform
		} else if at[6] >= 0 && code[at[6]:at[7]] == "read_write" {
			b.Access = Write
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}
