package shader

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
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

	rolled     string // Source before its loops were written out
	batchRules []named
	fields     map[string][]field // of the uniforms that the header fills, by their variables
}

// Specialise fixes a kernel's constants, from values or else their defaults, and links what it calls.
// With guardLoops each entry point ends by calling the library's check_loops.
// If it cannot work out a type's layout it returns the module too, for a compiler may know the cause better.
func (k *Kernel) Specialise(values Values, tensors map[string]Tensor, guardLoops bool) (*Module, error) {
	m := &Module{Kernel: k, Values: maps.Clone(values)}
	code, err := m.fixConstants()
	if err != nil {
		return nil, err
	}
	var fixed []named
	for _, rule := range k.requires {
		if m.perBatch(rule) {
			m.batchRules = append(m.batchRules, rule)
		} else {
			fixed = append(fixed, rule)
		}
	}
	if err := m.require(fixed, nil); err != nil {
		return nil, err
	}
	if err := k.checkRuns(tensors); err != nil {
		return nil, err
	}
	if k.regrouped {
		code = regroup(code)
	}
	if guardLoops {
		code = guard(code)
	}
	code = spellMatrices(code+k.link(code, tensors, m.Values).text.String(), m.Values)
	m.Features = featuresOf(code)
	m.Source = enabling(m.Features) + code
	m.WorkgroupBytes, err = k.workgroupBytes(m.Source)
	err = cmp.Or(err, m.bind())
	// Last, since all the above take time in proportion to the source.
	unrolled, fault := k.unroll(m.Source, "")
	if fault != nil {
		return nil, fault
	}
	m.rolled, m.Source = m.Source, unrolled
	return m, err
}

func (m *Module) describe(e *Expression, batch Values) string {
	var parts []string
	for _, word := range identifier.FindAllString(e.String(), -1) {
		if value := cmp.Or(m.Values[word], batch[word]); value != nil && !slices.Contains(parts, word+" = "+value.String()) {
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
	if batch["T"] != nil && Number(batch["T"]) > 0 {
		if err := m.require(m.batchRules, batch); err != nil {
			return nil, err
		}
	}
	grids := make([][3]uint32, len(m.Kernel.Passes))
	for i, pass := range m.Kernel.Passes {
		grids[i] = [3]uint32{1, 1, 1}
		for axis, size := range pass.grid {
			count, err := size.Count(m.Values, batch)
			if err != nil {
				return nil, m.Kernel.fault(pass.line, "its grid: %v", err)
			}
			if count > math.MaxUint16 {
				return nil, m.Kernel.fault(pass.line, "its grid size %q is %d, past WebGPU's limit of 65,535: give each workgroup more to do", size, count)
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
