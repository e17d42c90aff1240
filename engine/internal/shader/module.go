package shader

import (
	"cmp"
	"fmt"
	"go/constant"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Module is a kernel with its constants and number formats fixed.
type Module struct {
	Kernel *Kernel
	// Source is plain WGSL, in which the kernel's own lines keep their numbers.
	Source   string
	Bindings []Binding // a tensor's binding has the tensor's name
	Values   Values    // of the kernel's constants, and of all that it was given
	// WorkgroupBytes is the workgroup memory that the kernel and the library declare.
	WorkgroupBytes int
	Features       Features // all that Source uses
	// Unchecked drops the bounds checks and the zeroing of workgroup memory, where the runtime can.
	// It is only for a built-in kernel that is known to need neither.
	Unchecked bool
}

// Specialise fixes a kernel's constants, from values or else their defaults, and links what it calls.
// With guardLoops each entry point ends by calling the library's check_loops.
func (k *Kernel) Specialise(values Values, tensors map[string]Tensor, guardLoops bool) (*Module, error) {
	m := &Module{Kernel: k, Values: maps.Clone(values)}
	code, err := m.fixConstants()
	if err != nil {
		return nil, err
	}
	for _, rule := range k.requires {
		if holds, err := rule.value.Value(m.Values); err != nil {
			return nil, k.fault(rule.line, "%v", err)
		} else if Number(holds) == 0 {
			message := fmt.Sprintf("it requires %v, but has %s", rule.value, m.describe(rule.value))
			return nil, &Error{Kernel: k.Name, Line: rule.line, Message: message, cause: ErrRequirement}
		}
	}
	if guardLoops {
		code = guard(code)
	}
	code += k.link(code, tensors)
	m.Features = featuresOf(code)
	m.Source = enabling(m.Features) + code
	if m.WorkgroupBytes, err = k.workgroupBytes(m.Source); err != nil {
		return nil, err
	}
	m.Bindings, err = k.findBindings(m.Source)
	for i, b := range m.Bindings {
		if !k.Binds(b.Name) {
			m.Bindings[i].Name = strings.TrimSuffix(b.Name, accessorSuffix)
		}
	}
	return m, err
}

func (m *Module) fixConstants() (string, error) {
	k := m.Kernel
	var code strings.Builder
	done := 0
	for _, c := range k.constants {
		value, given := m.Values[c.name]
		if !given || !c.override {
			value = nil
			if c.value != nil {
				value, _ = c.value.Value(m.Values) // the driver may still make sense of it
			}
		}
		switch {
		case value != nil && c.override:
			literal, typed, ok := convert(value, c.kind)
			if !ok {
				return "", k.fault(c.line, "%s is a %s, and cannot be %v", c.name, cmp.Or(c.kind, "u32"), value)
			}
			m.Values[c.name] = typed
			fmt.Fprintf(&code, "%sconst %s = %s;%s", k.code[done:c.start], c.name, literal, strings.Repeat("\n", strings.Count(k.code[c.start:c.end], "\n")))
			done = c.end
		case value != nil && c.kind == "f32":
			m.Values[c.name] = constant.MakeFloat64(Number(value))
		case value != nil:
			m.Values[c.name] = value
		case c.override && !c.hasDefault:
			return "", k.fault(c.line, "%s has no value: give it a default or set it. The host supplies %s", c.name, strings.Join(slices.Sorted(maps.Keys(m.Values)), ", "))
		case c.override:
			code.WriteString(k.code[done:c.start] + strings.Replace(k.code[c.start:c.end], "override", "const   ", 1))
			done = c.end
		}
	}
	return code.String() + k.code[done:], nil
}

// convert gives a value as a WGSL literal of that type, and as the host should then see it.
func convert(value constant.Value, kind string) (literal string, typed constant.Value, ok bool) {
	if kind == "" {
		kind = map[constant.Kind]string{constant.Bool: "bool", constant.Int: "u32", constant.Float: "f32"}[value.Kind()]
	}
	number := Number(value)
	switch kind {
	case "bool":
		return strconv.FormatBool(number != 0), Of(number != 0), number == 0 || number == 1
	case "f32":
		return strconv.FormatFloat(number, 'e', -1, 32) + "f", constant.ToFloat(constant.MakeFloat64(number)), math.Abs(number) <= math.MaxFloat32
	case "u32":
		return fmt.Sprintf("%.0fu", number), Of(number), number == float64(uint32(number))
	case "i32":
		return fmt.Sprintf("%.0fi", number), Of(number), number == float64(int32(number))
	}
	return "", nil, false
}

func (m *Module) describe(e *Expression) string {
	var parts []string
	for _, word := range identifier.FindAllString(e.String(), -1) {
		if value, ok := m.Values[word]; ok && !slices.Contains(parts, word+" = "+value.String()) {
			parts = append(parts, word+" = "+value.String())
		}
	}
	return strings.Join(parts, ", ")
}

var (
	attribute = regexp.MustCompile(`@\w+\s*\([^)]*\)`)
	parameter = regexp.MustCompile(`(\w+)\s*:`)
)

// guard turns each entry point into a plain function, and adds a new entry point that calls it and then check_loops.
func guard(code string) string {
	var wrappers string
	code = entryPoint.ReplaceAllStringFunc(code, func(head string) string {
		match := entryPoint.FindStringSubmatch(head)
		if !strings.Contains(match[1], "@compute") {
			return head
		}
		bare := attribute.ReplaceAllString(match[3], "")
		var names []string
		for _, found := range parameter.FindAllStringSubmatch(bare, -1) {
			names = append(names, found[1])
		}
		wrappers += fmt.Sprintf("\n%s %s_unguarded(%s); check_loops(); }\n", head, match[2], strings.Join(names, ", "))
		return fmt.Sprintf("%sfn %s_unguarded(%s) {", strings.Repeat("\n", strings.Count(head, "\n")-strings.Count(bare, "\n")), match[2], bare)
	})
	return code + wrappers
}

// withLets adds the header's let lines to the run-time values of a batch.
func (m *Module) withLets(batch Values) (Values, error) {
	if m.Kernel.lets == nil {
		return batch, nil
	}
	batch = maps.Clone(batch)
	for _, let := range m.Kernel.lets {
		value, err := let.value.Value(m.Values, batch)
		if err != nil {
			return nil, m.Kernel.fault(let.line, "%v", err)
		}
		batch[let.name] = value
	}
	return batch, nil
}

// Grids gives each pass's number of workgroups, for the run-time values of a batch.
func (m *Module) Grids(batch Values) ([][3]uint32, error) {
	batch, err := m.withLets(batch)
	if err != nil {
		return nil, err
	}
	grids := make([][3]uint32, len(m.Kernel.Passes))
	for i, pass := range m.Kernel.Passes {
		grids[i] = [3]uint32{1, 1, 1}
		for axis, size := range pass.grid {
			count, err := size.Count(m.Values, batch)
			if err != nil {
				return nil, m.Kernel.fault(0, "its grid: %v", err)
			}
			if count > math.MaxUint16 {
				return nil, m.Kernel.fault(0, "its grid size %q is %d, past WebGPU's limit of 65,535: give each workgroup more to do", size, count)
			}
			grids[i][axis] = uint32(count)
		}
	}
	return grids, nil
}

// HasScratch reports whether the header asks for a scratch buffer of that name.
func (k *Kernel) HasScratch(name string) bool {
	return slices.ContainsFunc(k.scratch, func(s named) bool { return s.name == name })
}

// Scratch gives the number of 32-bit words in the scratch buffer of that name.
func (m *Module) Scratch(name string, batch Values) (int, error) {
	batch, err := m.withLets(batch)
	if err != nil {
		return 0, err
	}
	s := m.Kernel.scratch[slices.IndexFunc(m.Kernel.scratch, func(s named) bool { return s.name == name })]
	words, err := s.value.Count(m.Values, batch)
	if err != nil {
		return 0, m.Kernel.fault(s.line, "%v", err)
	}
	return words, nil
}

var (
	driverPlace = regexp.MustCompile(`wgsl:(\d+):(\d+)|┌─ [^\n:]*:(\d+):(\d+)`)
	driverNoise = regexp.MustCompile(`(?m)^\s*(?:wgpu\.\(.*?\): Validation Error|Caused by:|In wgpu\w+|note: label.*|Shader validation error:|[\d ]*[│┌·].*)\s*$|Shader '[^']*' parsing error: `)
)

// Blame turns a driver's complaint about the module into an error at the kernel's line.
func (m *Module) Blame(err error) error {
	message := err.Error()
	fault := &Error{Kernel: m.Kernel.Name}
	if place := driverPlace.FindStringSubmatch(message); place != nil {
		fault.Line, _ = strconv.Atoi(place[1] + place[3])
		fault.Column, _ = strconv.Atoi(place[2] + place[4])
	}
	if fault.Line == 1 {
		fault.Column = max(0, fault.Column-len(enabling(m.Features)))
	}
	if inner := innermostLine(message); inner > 0 && inner != fault.Line {
		fault.Line, fault.Column = inner, 0
	}
	if fault.Line > m.Kernel.line(len(m.Kernel.Source)) {
		fault.Line, fault.Column = 0, 0
	}
	var reasons []string
	for line := range strings.Lines(driverNoise.ReplaceAllString(message, "")) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(reasons, line) {
			reasons = append(reasons, line)
		}
	}
	fault.Message = strings.Join(reasons, ": ")
	return fault
}

var markedLine = regexp.MustCompile(`(?m)^\s*(\d+) │.*\n\s*│[ │]*\^`)

// innermostLine finds the last line that the driver underlined: it names a whole function first, and the culprit after.
func innermostLine(message string) int {
	marks := markedLine.FindAllStringSubmatch(message, -1)
	if marks == nil {
		return 0
	}
	line, _ := strconv.Atoi(marks[len(marks)-1][1])
	return line
}
