// Package shader turns a kernel's source into WGSL that the driver takes: it reads the header, fixes the override
// constants, and adds the accessors and library functions that the source calls. It knows no device.
package shader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Error is a fault in a kernel. Line counts from one in its source, and is zero if no line is to blame.
type Error struct {
	Kernel       string
	Line, Column int
	Message      string

	cause error
}

// ErrRequirement is wrapped by the Error for sizes or constants that a kernel's header does not allow.
var ErrRequirement = errors.New("a requirement does not hold")

func (e *Error) Unwrap() error { return e.cause }

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("kernel %s: %s", e.Kernel, e.Message)
	}
	return fmt.Sprintf("kernel %s, line %d: %s", e.Kernel, e.Line, e.Message)
}

// Kernel is parsed source. It never changes.
type Kernel struct {
	Name, Source string
	Op           string // what it computes; empty for a kernel that only runs alone
	Passes       []Pass
	// Features are those that its source uses, with the library functions that it calls. A Module has its formats' too.
	Features Features

	code       string // the source with its comments and directives blanked
	lineStarts []int
	words      map[string]bool
	constants  []declared
	lets       []named
	scratch    []named
	requires   []named
	knobs      []Knob
	bindings   []Binding // those that the source declares itself
}

// Pass is one launch of an entry point. It is skipped when its grid is empty.
type Pass struct {
	Entry string
	grid  []*Expression
}

type named struct {
	name  string
	line  int
	value *Expression
}

// declared is a module's override or const. Its value is nil if it has none that the host can read.
type declared struct {
	named
	kind       string // "u32", "i32", "f32" or "bool"; may be empty
	override   bool
	hasDefault bool
	start, end int
}

var (
	identifier   = regexp.MustCompile(`[A-Za-z_]\w*`)
	directive    = regexp.MustCompile(`(?m)^[ \t]*//![ \t]*(\w*)[ \t]*(.*?)[ \t\r]*$`)
	constantLine = regexp.MustCompile(`(?m)(?:(?:@id\(\d+\)\s*)?\b(override)|^const)\s+(\w+)\s*(?::\s*(\w+)\s*)?(?:=([^;]*))?;`)
	gridEntry    = regexp.MustCompile(`^(\w+)\s*:(.*)$`)
	entryPoint   = regexp.MustCompile(`((?:@\w+(?:\([^@{};]*\))?\s*)+)fn\s+(\w+)\s*\(([^{]*)\)\s*\{`)
)

// Parse reads a kernel's header and declarations. Faults in its WGSL show when a device compiles it.
func Parse(name, source string) (*Kernel, error) {
	k := &Kernel{Name: name, Source: source, code: blank(source), words: map[string]bool{}, lineStarts: []int{0}}
	for line := range strings.Lines(source) {
		if strings.HasSuffix(line, "\n") {
			k.lineStarts = append(k.lineStarts, k.lineStarts[len(k.lineStarts)-1]+len(line))
		}
	}
	if err := k.checkSyntax(lex(k.code)); err != nil {
		return nil, err
	}
	if err := k.dropDirectives(); err != nil {
		return nil, err
	}
	for _, word := range identifier.FindAllString(k.code, -1) {
		k.words[word] = true
	}
	for _, at := range directive.FindAllStringSubmatchIndex(source, -1) {
		if err := k.direct(source[at[2]:at[3]], source[at[4]:at[5]], k.line(at[2])); err != nil {
			return nil, k.fault(k.line(at[2]), "%v", err)
		}
	}
	if k.Passes == nil {
		return nil, k.fault(0, `the header needs a line that says how many workgroups to launch, such as "//! grid groups(N, 64), T"`)
	}
	for _, at := range constantLine.FindAllStringSubmatchIndex(k.code, -1) {
		c := declared{named: named{name: k.code[at[4]:at[5]], line: k.line(at[4])}, override: at[2] >= 0, start: at[0], end: at[1]}
		if at[6] >= 0 {
			c.kind = k.code[at[6]:at[7]]
		}
		if c.hasDefault = at[8] >= 0; c.hasDefault {
			c.value, _ = ParseExpression(k.code[at[8]:at[9]]) // what the host cannot read is left to the driver
		}
		if c.kind == "" && c.value != nil {
			c.kind = impliedKind(c.value)
		}
		k.constants = append(k.constants, c)
	}
	if err := k.checkKnobs(); err != nil {
		return nil, err
	}
	var err error
	k.bindings, err = k.findBindings(k.code)
	k.Features = featuresOf(k.code + k.link(k.code, nil))
	return k, err
}

// impliedKind is the type of a constant that states none, where its default rules out u32. So 0.5 may be set to 2.
func impliedKind(initial *Expression) string {
	switch value, err := initial.Value(); {
	case err != nil:
	case isFloat(value):
		return "f32"
	case Number(value) < 0:
		return "i32"
	}
	return ""
}

func (k *Kernel) line(offset int) int {
	line, _ := slices.BinarySearch(k.lineStarts, offset+1)
	return line
}

func (k *Kernel) fault(line int, format string, args ...any) error {
	return &Error{Kernel: k.Name, Line: line, Message: fmt.Sprintf(format, args...)}
}

func (k *Kernel) direct(verb, rest string, line int) error {
	add := func(list *[]named, name, text string) error {
		value, err := ParseExpression(text)
		*list = append(*list, named{name: strings.TrimSpace(name), line: line, value: value})
		return err
	}
	switch verb {
	case "op":
		k.Op = rest
		return nil
	case "grid":
		return k.addPass(rest)
	case "let":
		name, text, _ := strings.Cut(rest, "=")
		return add(&k.lets, name, text)
	case "scratch":
		name, text, _ := strings.Cut(rest, " ")
		return add(&k.scratch, name, text)
	case "require":
		return add(&k.requires, "", rest)
	case "tune":
		return k.addKnob(rest, line)
	}
	return fmt.Errorf("a header line is one of op, grid, let, scratch, require and tune, not %q", verb)
}

func (k *Kernel) addPass(text string) error {
	var entries []string
	for _, match := range entryPoint.FindAllStringSubmatch(k.code, -1) {
		if strings.Contains(match[1], "@compute") {
			entries = append(entries, match[2])
		}
	}
	pass := Pass{Entry: "main"}
	if match := gridEntry.FindStringSubmatch(text); match != nil {
		pass.Entry, text = match[1], match[2]
	} else if len(entries) == 1 {
		pass.Entry = entries[0]
	}
	if !slices.Contains(entries, pass.Entry) {
		return fmt.Errorf("there is no @compute function named %s", pass.Entry)
	}
	for _, part := range splitTop(text, "(", ")") {
		size, err := ParseExpression(part)
		if err != nil {
			return err
		}
		pass.grid = append(pass.grid, size)
	}
	if len(pass.grid) > 3 {
		return fmt.Errorf("a grid has at most three sizes, not %d", len(pass.grid))
	}
	k.Passes = append(k.Passes, pass)
	return nil
}

// splitTop cuts text at the commas that lie outside all brackets.
func splitTop(text, opening, closing string) []string {
	var parts []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case strings.ContainsRune(opening, c):
			depth++
		case strings.ContainsRune(closing, c):
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

// Declares reports whether the kernel has an override of that name.
func (k *Kernel) Declares(name string) bool { return slices.Contains(k.Overrides(), name) }

// Overrides lists the kernel's override constants.
func (k *Kernel) Overrides() []string {
	var names []string
	for _, c := range k.constants {
		if c.override {
			names = append(names, c.name)
		}
	}
	return names
}

// Uses reports whether the kernel reads or writes a tensor, through accessors or through a binding of its own.
func (k *Kernel) Uses(tensor string) bool {
	return k.Binds(tensor) || k.calls(tensor, "at", "at4", "at8", "raw8") || k.Writes(tensor)
}

// Writes reports whether the kernel can write a tensor.
func (k *Kernel) Writes(tensor string) bool {
	return k.calls(tensor, "set", "set4", "set8") || slices.ContainsFunc(k.bindings, func(b Binding) bool { return b.Name == tensor && b.Access == Write })
}

// Binds reports whether the kernel declares a tensor's binding itself, and so takes it as plain f32.
func (k *Kernel) Binds(tensor string) bool {
	return slices.ContainsFunc(k.bindings, func(b Binding) bool { return b.Name == tensor })
}

func (k *Kernel) calls(tensor string, accessors ...string) bool {
	return slices.ContainsFunc(accessors, func(accessor string) bool { return k.words[tensor+"_"+accessor] })
}

var accessorCall = regexp.MustCompile(`^(\w+)_(?:(?:at|set)[48]?|raw8)$`)

// Accessed lists the tensors whose accessors the kernel calls.
func (k *Kernel) Accessed() []string {
	var names []string
	own := map[string]bool{}
	for _, match := range ownDeclaration.FindAllStringSubmatch(k.code, -1) {
		own[match[1]] = true
	}
	for word := range k.words {
		if match := accessorCall.FindStringSubmatch(word); match != nil && !own[word] {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
