package shader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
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
	Name     string // of its tensor, which is its variable's unless a bind line says otherwise
	Variable string
	Number   int
	Access   Access
	Type     string
	// Layout is set in a module, for a binding that the kernel declares itself, if the host can work it out.
	Layout *Layout

	holds       string // what its u32s are packed with, if a header line says
	layoutFault error
	line        int
}

const accessorSuffix = "_data"

var (
	bindingLine = withNames(
		`((?:@\s*(?:group|binding)\s*\([^()@]*\)\s*){2})var\s*<\s*(\w+)\s*(?:,\s*(\w+)\s*)?>\s*(\w+)\s*:\s*([^;]*);`)
	bindingPlace = regexp.MustCompile(`@\s*(group|binding)\s*\(\s*([^()@]*?)[\s,]*\)`)
	plainNumber  = regexp.MustCompile(`^(\d{1,3})[ui]?$`)
	anyBuffer    = withNames(`\bvar\s*<\s*(?:storage|uniform)\b[^>]*>\s*(\w+)`)
	resource     = regexp.MustCompile(`\bvar\s+(\w+)\s*:\s*(texture_\w+|sampler\w*)`)
)

// place is a binding's group and number, as they are written.
type place struct{ group, number string }

func placeOf(attributes string) place {
	found := map[string]string{}
	for _, match := range bindingPlace.FindAllStringSubmatch(attributes, -1) {
		found[match[1]] = plainNumber.ReplaceAllString(match[2], "$1")
	}
	return place{found["group"], found["binding"]}
}

// findBindings lists those of some code, in its order, with their places.
func findBindings(code string) ([]Binding, []place) {
	var bindings []Binding
	var places []place
	line, counted := 1, 0
	for _, at := range bindingLine.FindAllStringSubmatchIndex(code, -1) {
		line, counted = line+strings.Count(code[counted:at[0]], "\n"), at[0]
		name, where := code[at[8]:at[9]], placeOf(code[at[2]:at[3]])
		b := Binding{Name: name, Variable: name, Type: strings.TrimSpace(code[at[10]:at[11]]), line: line}
		b.Number, _ = strconv.Atoi(where.number) // any other is renumbered
		if code[at[4]:at[5]] == "uniform" {
			b.Access = Uniform
		} else if at[6] >= 0 && code[at[6]:at[7]] == "read_write" {
			b.Access = Write
		}
		bindings, places = append(bindings, b), append(places, where)
	}
	return bindings, places
}

// mostBindings is far more than any device has.
const mostBindings = 256

// readBindings finds the kernel's own. The host has one group, so those of several are numbered anew, in their order.
func (k *Kernel) readBindings() error {
	if at := resource.FindStringSubmatchIndex(k.code); at != nil {
		return k.fault(k.line(at[0]), "%s is a %s, but a kernel can bind only buffers", k.code[at[2]:at[3]], k.code[at[4]:at[5]])
	}
	var places []place
	if k.bindings, places = findBindings(k.code); len(places) > mostBindings {
		return k.fault(0, "it has %d bindings, and may have %d", len(places), mostBindings)
	}
	for _, at := range anyBuffer.FindAllStringSubmatchIndex(k.code, -1) {
		name := k.code[at[2]:at[3]]
		if k.binding(name) == nil {
			const format = "a buffer is declared as in `@group(0) @binding(0) var<storage, read> %s: array<f32>;`"
			return k.fault(k.line(at[0]), format, name)
		}
	}
	for i, where := range places {
		if where.group == "" || where.number == "" {
			return k.fault(k.bindings[i].line, "%s needs a number in @group and one in @binding", k.bindings[i].Name)
		}
		if first := slices.Index(places, where); first < i {
			return k.fault(k.bindings[i].line, "%s has the same @group and @binding as %s", k.bindings[i].Name, k.bindings[first].Name)
		}
		k.regrouped = k.regrouped || where.group != "0" || !plainNumber.MatchString(where.number)
	}
	for i := 0; k.regrouped && i < len(places); i++ {
		k.bindings[i].Number = i
	}
	return nil
}

// regroup writes the numbers that readBindings gave.
func regroup(code string) string {
	number := -1
	return bindingLine.ReplaceAllStringFunc(code, func(declaration string) string {
		number++
		attributes := bindingLine.FindStringSubmatch(declaration)[1]
		breaks := strings.Repeat("\n", strings.Count(attributes, "\n"))
		return fmt.Sprintf("@group(0) @binding(%d) %s%s", number, breaks, declaration[len(attributes):])
	})
}

// binding returns the kernel's own binding with that variable, or nil.
func (k *Kernel) binding(variable string) *Binding {
	if i := slices.IndexFunc(k.bindings, func(b Binding) bool { return b.Variable == variable }); i >= 0 {
		return &k.bindings[i]
	}
	return nil
}

func (k *Kernel) noBinding(variable string) error {
	var names []string
	for _, b := range k.bindings {
		names = append(names, b.Variable)
	}
	return fmt.Errorf("it has no binding named %s, but %s", variable, cmp.Or(strings.Join(names, ", "), "none at all"))
}

// addBind reads "A x", which says that the binding A is the tensor x.
func (k *Kernel) addBind(text string) error {
	words := strings.Fields(text)
	if len(words) != 2 || !isName(words[1]) {
		return fmt.Errorf(`a bind line has a binding and a tensor, as in "//! bind A x", not %q`, text)
	}
	b := k.binding(words[0])
	if b == nil {
		return k.noBinding(words[0])
	}
	b.Name, k.explained[b.Variable] = words[1], true
	return nil
}

// addHolds reads "B f16", which says what the u32s of the binding B are packed with.
func (k *Kernel) addHolds(text string) error {
	words := strings.Fields(text)
	if len(words) != 2 || !slices.Contains(packings, words[1]) {
		return fmt.Errorf("a holds line has a binding and one of %s, not %q", strings.Join(packings, ", "), text)
	}
	b := k.binding(words[0])
	if b == nil {
		return k.noBinding(words[0])
	}
	if scalar := k.scalarOf(b.Type); scalar != "u32" && scalar != "i32" {
		return fmt.Errorf("only u32s and i32s can hold packed values, but %s is %s", b.Variable, b.Type)
	}
	b.holds = words[1]
	return nil
}

// checkBinds refuses a binding that would be taken for a tensor by its name alone, when a bind line gives that to another.
func (k *Kernel) checkBinds() error {
	for _, b := range k.bindings {
		for _, other := range k.bindings {
			if b.Name == other.Name && k.explained[other.Variable] && !k.explained[b.Variable] {
				return k.fault(b.line, "nothing says which tensor the binding %s is, since %s is %s", b.Variable, other.Variable, b.Name)
			}
		}
	}
	return nil
}

// scalarOf is the one scalar of which a type is made, or empty if there are several. Unlike a layout, it needs no constants.
func (k *Kernel) scalarOf(kind string) string {
	found, seen := map[string]bool{}, map[string]bool{}
	for pending := []string{kind}; len(pending) > 0; pending = pending[1:] {
		for _, word := range identifier.FindAllString(memberName.ReplaceAllString(pending[0], ""), -1) {
			if vector := vectorType.FindStringSubmatch(word); vector != nil {
				word = shortScalars[vector[3]]
			}
			if scalarType.MatchString(word) {
				found[word] = true
			} else if !seen[word] {
				seen[word], pending = true, append(pending, k.types[word])
			}
		}
	}
	for scalar := range found {
		if len(found) == 1 {
			return scalar
		}
	}
	return ""
}

var memberName = withNames(`\w+\s*:`)

// TensorOf gives the tensor that a variable is bound to. Any other name is a tensor's own.
func (k *Kernel) TensorOf(name string) string {
	if b := k.binding(name); b != nil && !k.Binds(name) {
		return b.Name
	}
	return name
}

// neverWritten are the tensors that every op only reads.
var neverWritten = regexp.MustCompile(`^(?:x|(?:w|bias)(?:_\w+)?|norm|residual|up|table)$`)

// protectInputs makes the inputs of a foreign kernel read-only, since many declare all their buffers read_write.
// The compiler then refuses one that does write to them.
func (k *Kernel) protectInputs() {
	if !k.Foreign || k.Op == "" {
		return
	}
	for i, at := range bindingLine.FindAllStringSubmatchIndex(k.code, -1) {
		if b := &k.bindings[i]; b.Access == Write && neverWritten.MatchString(b.Name) {
			b.Access, k.code = Read, k.code[:at[6]]+"read      "+k.code[at[7]:]
		}
	}
}

// BindsHalves reports whether the kernel binds a tensor itself, and as f16.
func (k *Kernel) BindsHalves(tensor string) bool {
	return slices.ContainsFunc(k.bindings, func(b Binding) bool {
		return b.Name == tensor && cmp.Or(b.holds, k.scalarOf(b.Type)) == "f16"
	})
}

// MeasuresArrays reports whether the kernel asks for the length of any buffer.
func (k *Kernel) MeasuresArrays() bool { return k.words["arrayLength"] }

// bind lists the bindings of the module's source, in which the kernel's own come first.
func (m *Module) bind() error {
	k := m.Kernel
	m.Bindings, _ = findBindings(m.Source)
	var types *layouts
	if len(k.bindings) > 0 {
		types = newLayouts(m.Source)
	}
	for i := range m.Bindings {
		b := &m.Bindings[i]
		if i >= len(k.bindings) {
			b.Name = strings.TrimSuffix(b.Name, accessorSuffix)
			continue
		}
		*b = k.bindings[i]
		b.Layout, b.layoutFault = types.of(b.Type, 0) // a compiler may say better what is wrong
	}
	return m.placeFields()
}

// Own reports whether the kernel declares the binding itself.
func (b Binding) Own() bool { return b.Layout != nil || b.layoutFault != nil }

// Values is the scalar of which an own binding is an unbroken run, such as "f16", or empty if it is no such run.
func (b Binding) Values() string {
	if b.Layout == nil || b.Layout.run() == "" {
		return ""
	}
	return cmp.Or(b.holds, b.Layout.run())
}

// Floats reports whether the type itself names f32. Such a binding has always been given plain floats, whatever its padding.
func (b Binding) Floats() bool {
	return strings.Contains(b.Type, "f32") || strings.HasSuffix(b.Type, "f>")
}
