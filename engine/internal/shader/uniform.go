package shader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

// assignment is a line such as "//! uniform u.dims = T, N, K": a value for each scalar of a field.
type assignment struct {
	variable, target string
	values           []*Expression
	line             int
}

// field is a scalar of a uniform, such as u.dims.x, and what it holds. Padding has no value.
type field struct {
	cell
	path  string
	value *Expression
	line  int
}

var uniformTarget = withNames(`^(\w+)(?:\.\w+|\[\d+\])*$`)

func (k *Kernel) addUniform(text string, line int) error {
	target, list, found := strings.Cut(text, "=")
	match := uniformTarget.FindStringSubmatch(strings.TrimSpace(target))
	if !found || match == nil {
		return fmt.Errorf(`a uniform line has a field and its value, as in "//! uniform u.rows = T", not %q`, text)
	}
	b := k.binding(match[1])
	if b == nil {
		return fmt.Errorf("%w. A field is named with its variable, as in u.rows", k.noBinding(match[1]))
	}
	if b.Access == Write {
		return fmt.Errorf("%s may be written, so it is no uniform", b.Variable)
	}
	a := assignment{variable: match[1], target: match[0], line: line}
	for _, part := range splitTop(list, "(", ")") {
		value, err := ParseExpression(part)
		if err != nil {
			return err
		}
		a.values = append(a.values, value)
	}
	k.uniforms = append(k.uniforms, a)
	return nil
}

// Fills reports whether the header says what the binding with that variable holds.
func (k *Kernel) Fills(variable string) bool {
	return slices.ContainsFunc(k.uniforms, func(a assignment) bool { return a.variable == variable })
}

// HasUniforms reports whether the header says what any binding holds.
func (k *Kernel) HasUniforms() bool { return k.uniforms != nil }

var keysField = regexp.MustCompile(`\.\s*keys\b`)

// UniformsFollowKeys reports whether a uniform that it reads may change from one decode step to the next.
func (k *Kernel) UniformsFollowKeys() bool {
	if k.words["batch"] && k.words["keys"] && keysField.MatchString(k.code) {
		return true
	}
	changing := []string{"KEYS", "SPAN"}
	for _, let := range k.lets {
		changing = append(changing, let.name)
	}
	return slices.ContainsFunc(k.uniforms, func(a assignment) bool {
		return slices.ContainsFunc(a.values, func(value *Expression) bool { return value.mentions(changing) })
	})
}

// fields lists the scalars of a type whose size is fixed.
func (t *Layout) fields(path string, offset int) []field {
	if t.scalar != "" {
		return []field{{cell: cell{t.scalar, offset}, path: path}}
	}
	var all []field
	for _, m := range t.members {
		all = append(all, m.fields(path+"."+m.name, offset+m.offset)...)
	}
	for i := range t.count {
		part := fmt.Sprintf("[%d]", i)
		if t.vector {
			part = "." + "xyzw"[i:i+1]
		}
		all = append(all, t.element.fields(path+part, offset+i*t.stride)...)
	}
	return all
}

func (f field) within(target string) bool {
	rest, ok := strings.CutPrefix(f.path, target)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// mostUniformBytes is far more than anyone will fill in line by line.
const mostUniformBytes = 4096

// placeFields gives each scalar of the uniforms that the header fills its value.
func (m *Module) placeFields() error {
	k := m.Kernel
	for _, b := range m.Bindings {
		if !b.Own() || !k.Fills(b.Variable) {
			continue
		}
		if b.layoutFault != nil {
			return k.fault(b.line, "the layout of %s must be known, to fill it: %v", b.Variable, b.layoutFault)
		}
		if b.Layout.open() != nil || b.Layout.Size > mostUniformBytes {
			return k.fault(b.line, "%s needs a fixed size of at most %d bytes for the header to fill it", b.Variable, mostUniformBytes)
		}
		fields := b.Layout.fields(b.Variable, 0)
		for _, a := range k.uniforms {
			if a.variable != b.Variable {
				continue
			}
			if err := a.assign(fields); err != nil {
				return k.fault(a.line, "%v", err)
			}
		}
		if err := k.unexplained(b, fields); err != nil {
			return err
		}
		if m.fields == nil {
			m.fields = map[string][]field{}
		}
		m.fields[b.Variable] = fields
	}
	return nil
}

func (a assignment) assign(fields []field) error {
	var targets []*field
	var paths []string
	for i, f := range fields {
		if paths = append(paths, f.path); f.within(a.target) {
			targets = append(targets, &fields[i])
		}
	}
	if targets == nil {
		near := suggest.Near(a.target, paths)
		if near == nil {
			near = paths
		}
		return fmt.Errorf("there is no field %s; the nearest are %s", a.target, few(near))
	}
	if len(targets) != len(a.values) {
		return fmt.Errorf("%s takes %d values, not %d", a.target, len(targets), len(a.values))
	}
	for i, f := range targets {
		f.value, f.line = a.values[i], a.line
	}
	return nil
}

func few(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

var paddingName = regexp.MustCompile(`(?i)\.((?:_|pad)\w*)(?:\.[xyzw]|\[\d+\])*$`)

// unexplained is an error for the fields that have no value, unless they are padding: named so, and never read.
func (k *Kernel) unexplained(b Binding, fields []field) error {
	var paths []string
	read := map[string]bool{}
	for _, match := range memberRead.FindAllStringSubmatch(k.code, -1) {
		read[match[1]] = true
	}
	for _, f := range fields {
		if name := paddingName.FindStringSubmatch(f.path); f.value == nil && (name == nil || read[name[1]]) {
			paths = append(paths, f.path)
		}
	}
	if paths == nil {
		return nil
	}
	const format = `nothing gives a value to %s: call Uniform(%q, value), or add the line "//! uniform %[2]s = ..."`
	return k.fault(b.line, format, few(paths), paths[0])
}

var memberRead = withNames(`\.\s*(\w+)`)

// Unexplained is the error for an own binding that is neither one of the tensors offered nor filled by the header.
func (m *Module) Unexplained(b Binding, op string, offered []string) error {
	k := m.Kernel
	if b.Access == Uniform && b.Layout != nil && b.Layout.Size <= mostUniformBytes {
		if err := k.unexplained(b, b.Layout.fields(b.Variable, 0)); err != nil {
			return err
		}
	}
	if b.Name != b.Variable {
		return k.fault(b.line, "it binds %s as %s, but the op %s offers only %s", b.Variable, b.Name, op, strings.Join(offered, ", "))
	}
	const format = `it binds %s, but the op %s offers only %s: say which it is with Bind(%[1]q, tensor), or a "//! bind" line`
	return k.fault(b.line, format, b.Name, cmp.Or(op, "of running alone"), strings.Join(offered, ", "))
}

// Uniforms gives the bytes of each binding that the header fills, by its variable, for the run-time values of a batch.
func (m *Module) Uniforms(batch Values) (map[string][]byte, error) {
	if m.fields == nil {
		return nil, nil
	}
	batch, err := m.withLets(batch)
	if err != nil {
		return nil, err
	}
	all := map[string][]byte{}
	for _, b := range m.Bindings {
		if m.fields[b.Variable] == nil {
			continue
		}
		all[b.Variable] = make([]byte, padded(b.Layout.Size, 16))
		for _, f := range m.fields[b.Variable] {
			if f.value == nil {
				continue
			}
			value, err := f.value.Value(m.Values, batch)
			if err == nil {
				err = f.put(all[b.Variable], Number(value))
			}
			if err != nil {
				return nil, m.Kernel.fault(f.line, "%s: %v", f.path, err)
			}
		}
	}
	return all, nil
}
