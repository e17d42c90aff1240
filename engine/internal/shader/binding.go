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
	workgroupLine = regexp.MustCompile(`var\s*<\s*workgroup\s*>\s*\w+\s*:\s*([^;]*);`)
	typeShape     = regexp.MustCompile(`^(?:mat(\d)x|vec)(\d)`)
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

// workgroupBytes adds up the kernel's workgroup variables, which the WebGPU library fails to check. A struct counts as nothing.
func (k *Kernel) workgroupBytes(values Values) int {
	total := 0
	for _, match := range workgroupLine.FindAllStringSubmatch(k.code, -1) {
		total += typeBytes(match[1], values)
	}
	return total
}

func typeBytes(name string, values Values) int {
	name = strings.TrimSpace(name)
	if inner, ok := strings.CutPrefix(name, "array<"); ok {
		// Shifts are hidden meanwhile, or they would count as brackets.
		parts := splitTop(strings.ReplaceAll(strings.TrimSuffix(inner, ">"), "<<", "«"), "(<", ")>")
		length, err := ParseExpression(strings.ReplaceAll(parts[len(parts)-1], "«", "<<"))
		if err != nil {
			return 0
		}
		count, _ := length.Count(values)
		return count * typeBytes(parts[0], values)
	}
	if match := typeShape.FindStringSubmatch(name); match != nil {
		columns, _ := strconv.Atoi(match[1])
		return max(columns, 1) * map[string]int{"2": 8, "3": 16, "4": 16}[match[2]]
	}
	if strings.Contains(name, "32") {
		return 4
	}
	return 0
}
