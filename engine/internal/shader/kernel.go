// Package shader turns a kernel's source into WGSL that the driver takes: it reads the header, fixes the override
// constants, and adds the accessors and library functions that the source calls. It knows no device.
package shader

import (
	"cmp"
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
	File     string // where a Description says that the source came from
	Foreign  bool   // all of its header is a Description, so its names are no sign of what it means
	// Arithmetic is "f16" if the header says that products round their factors to f16; see Module.Rounds.
	Arithmetic string
	// Batches says, as the header does, that it takes rows of several sequences wherever it runs.
	Batches bool

	roundsIf   *Expression
	code       string // the source with its comments and directives blanked
	lineStarts []int
	words      map[string]bool
	constants  []declared
	lets       []named
	scratch    []named
	requires   []named
	knobs      []Knob
	bindings   []Binding // those that the source declares itself
	uniforms   []assignment
	entries    []string
	types      map[string]string // what each alias and struct is declared as
	explained  map[string]bool   // the variables that bind lines name

	opLine          int
	ownLines        int  // before a Description; zero if there is none
	regrid          bool // the next grid line replaces those so far
	regrouped       bool // the bindings have new numbers
	signedOverrides bool
}

// Pass is one launch of an entry point. It is skipped when its grid is empty.
type Pass struct {
	Entry string
	grid  []*Expression
	line  int
}

type named struct {
	name  string
	line  int
	value *Expression
}

var (
	identifier = regexp.MustCompile(`[\pL_][\pL\pN_]*`)
	directive  = regexp.MustCompile(`(?m)^[ \t]*//![ \t]*(\w*)[ \t]*(.*?)[ \t\r]*$`)
	gridEntry  = withNames(`^(\w+)\s*:(.*)$`)
	entryPoint = withNames(`((?:@\w+(?:\([^@{};]*\))?\s*)+)fn\s+(\w+)\s*\(([^{]*)\)\s*\{`)
)

// Parse reads a kernel's header and declarations. Faults in its WGSL show when a device compiles it.
func Parse(name, source string) (*Kernel, error) {
	k := &Kernel{
		Name: name, Source: source, lineStarts: []int{0},
		words: map[string]bool{}, types: map[string]string{}, explained: map[string]bool{},
	}
	for line := range strings.Lines(source) {
		if strings.HasSuffix(line, "\n") {
			k.lineStarts = append(k.lineStarts, k.lineStarts[len(k.lineStarts)-1]+len(line))
		}
	}
	if rest, marked := strings.CutPrefix(source, byteOrderMark); marked {
		source = spaces(byteOrderMark) + rest
	}
	k.code = blank(source)
	start := k.headerStart(source)
	if err := k.readDeclarations(); err != nil {
		return nil, err
	}
	for _, at := range directive.FindAllStringSubmatchIndex(source, -1) {
		if at[0] < start && !headerNotProse.MatchString(source[at[2]:at[1]]) {
			continue
		}
		verb, rest := source[at[2]:at[3]], source[at[4]:at[5]]
		if verb != "described" {
			rest, _, _ = strings.Cut(rest, "//")
		}
		if err := k.direct(verb, strings.TrimSpace(rest), k.line(at[2])); err != nil {
			return nil, k.fault(k.line(at[2]), "%v", err)
		}
	}
	if k.Passes == nil {
		return nil, k.noGrid()
	}
	if err := cmp.Or(k.checkKnobs(), k.checkBinds()); err != nil {
		return nil, err
	}
	k.protectInputs()
	k.implyArithmetic()
	linked := k.link(k.code, nil, nil)
	if err := linked.checkNeeds(); err != nil {
		return nil, err
	}
	k.Features = featuresOf(k.code + linked.text.String())
	return k, nil
}

const byteOrderMark = "\ufeff"

func (k *Kernel) readDeclarations() error {
	lexemes := lex(k.code)
	if err := k.checkSyntax(lexemes); err != nil {
		return err
	}
	if err := k.dropDirectives(); err != nil {
		return err
	}
	k.findWords()
	k.entries = entries(k.code)
	for _, match := range namedType.FindAllStringSubmatch(k.code, -1) {
		k.types[match[1]+match[3]] = match[2] + match[4]
	}
	return cmp.Or(k.readConstants(lexemes), k.readBindings())
}

// lastLine is that of the source without any description.
func (k *Kernel) lastLine() int { return cmp.Or(k.ownLines, len(k.lineStarts)) }

func (k *Kernel) line(offset int) int {
	line, _ := slices.BinarySearch(k.lineStarts, offset+1)
	return line
}

// fault quotes a line of a description, whose number would mean nothing to the user.
func (k *Kernel) fault(line int, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	if line > k.lastLine() {
		text, _, _ := strings.Cut(k.Source[k.lineStarts[line-1]:], "\n")
		line, message = 0, fmt.Sprintf("%s (in `%s`)", message, strings.TrimPrefix(text, "//! "))
	}
	return &Error{Kernel: k.Name, Line: line, Message: message}
}

func (k *Kernel) direct(verb, rest string, line int) error {
	add := func(list *[]named, name, text string) error {
		if verb != "require" && (!isName(strings.TrimSpace(name)) || strings.TrimSpace(text) == "") {
			return errors.New(`the forms are "//! let NAME = value" and "//! scratch name WORDS"`)
		}
		value, err := ParseExpression(text)
		*list = append(*list, named{name: strings.TrimSpace(name), line: line, value: value})
		return err
	}
	switch verb {
	case "op":
		k.Op, k.opLine = rest, line
		return nil
	case "grid":
		return k.addPass(rest, line)
	case "let":
		name, text, _ := strings.Cut(rest, "=")
		return add(&k.lets, name, text)
	case "scratch":
		name, text, _ := strings.Cut(rest, " ")
		return add(&k.scratch, name, text)
	case "require":
		return add(&k.requires, "", rest)
	case "arithmetic":
		return k.readArithmetic(rest)
	case "batches":
		if k.Batches = true; rest != "" {
			return errors.New(`the line "//! batches" stands alone`)
		}
		return nil
	case "tune":
		return k.addKnob(rest, line)
	case "bind":
		return k.addBind(rest)
	case "holds":
		return k.addHolds(rest)
	case "uniform":
		return k.addUniform(rest, line)
	case "integers", "described":
		return k.describe(verb, rest)
	}
	return fmt.Errorf("a header line is one of op, arithmetic, batches, grid, let, scratch, require, tune, bind, holds and uniform, not %q", verb)
}

func (k *Kernel) addPass(text string, line int) error {
	if k.regrid {
		k.Passes, k.regrid = nil, false
	}
	pass := Pass{Entry: "main", line: line}
	if match := gridEntry.FindStringSubmatch(text); match != nil {
		pass.Entry, text = match[1], match[2]
	} else if len(k.entries) == 1 {
		pass.Entry = k.entries[0]
	}
	if k.entries == nil {
		return errors.New("there is no function to launch, such as `@compute @workgroup_size(64) fn main() { ... }`")
	}
	if !slices.Contains(k.entries, pass.Entry) {
		return fmt.Errorf("there is no @compute function named %s, but %s", pass.Entry, strings.Join(k.entries, ", "))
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
	return k.Binds(tensor) || k.calls(tensor, "at", "at4", "at8", "raw8", "run32") || k.Writes(tensor)
}

// Writes reports whether the kernel can write a tensor.
func (k *Kernel) Writes(tensor string) bool {
	return k.calls(tensor, "set", "set4", "set8") || slices.ContainsFunc(k.bindings, func(b Binding) bool { return b.Name == tensor && b.Access == Write })
}

// Binds reports whether the kernel declares a tensor's binding itself, and so takes it as plain values: see BindsHalves.
func (k *Kernel) Binds(tensor string) bool {
	return slices.ContainsFunc(k.bindings, func(b Binding) bool { return b.Name == tensor })
}

func (k *Kernel) calls(tensor string, accessors ...string) bool {
	return slices.ContainsFunc(accessors, func(accessor string) bool { return k.words[tensor+"_"+accessor] })
}

var accessorCall = regexp.MustCompile(`^(\w+)_(?:(?:at|set)[48]?|raw8|run32)$`)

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
