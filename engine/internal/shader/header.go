package shader

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

// This file finds the slips in a header that would otherwise show only once the kernel meets a model.

var (
	// batchNames are the values that change from launch to launch. The last three are a picture's.
	batchNames  = []string{"T", "KEYS", "SPAN", "COLUMNS", "LINES", "BEFORE"}
	deviceNames = []string{"WORKGROUP_BYTES", "WEIGHT_BITS", "WEIGHT_RUNS", SubgroupSize, MatrixTile}

	arities = map[string]int{"min": 2, "max": 2, "clamp": 3, "choose": 3, "groups": 2, "pow2": 1, "u32": 1, "i32": 1}

	wholeName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	nearGrid  = regexp.MustCompile(`(?mi)^[ \t]*/{1,3}[ \t!]*grid\b`)
)

func isName(text string) bool { return wholeName.MatchString(text) }

func (k *Kernel) noGrid() error {
	if k.ownLines > 0 {
		return k.fault(0, `nothing says how many workgroups to launch: call Grid, as in Grid("groups(N, 64)", "T")`)
	}
	line := 0
	if at := nearGrid.FindStringIndex(k.Source); at != nil {
		line = k.line(at[0])
	}
	return k.fault(line, `the header needs a line that says how many workgroups to launch, such as "//! grid groups(N, 64), T"`)
}

// Sizes lists the constants that a model gives the kernels of an op, whether or not they declare them.
func Sizes(op string) []string {
	if op == "" {
		return nil
	}
	names := []string{"N"}
	for _, name := range Builtins() {
		if builtin := Builtin(name); builtin.Op == op {
			names = append(names, builtin.Open()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Settable reports whether a user may give a name a value: an override, or a size that only the header mentions.
func (k *Kernel) Settable(name string) bool {
	if k.Declares(name) {
		return true
	}
	return k.HeaderNeeds(name) && slices.Contains(Sizes(k.Op), name)
}

// HeaderNeeds reports whether the header mentions a name that the source does not declare.
func (k *Kernel) HeaderNeeds(name string) bool {
	return !slices.ContainsFunc(k.constants, func(c declared) bool { return c.name == name }) &&
		slices.ContainsFunc(k.expressions(), func(e named) bool { return e.value.mentions([]string{name}) })
}

// expressions lists the header's, the lets first.
func (k *Kernel) expressions() []named {
	all := slices.Concat(k.lets, k.scratch, k.requires)
	for _, pass := range k.Passes {
		for _, size := range pass.grid {
			all = append(all, named{line: pass.line, value: size})
		}
	}
	for _, a := range k.uniforms {
		for _, value := range a.values {
			all = append(all, named{line: a.line, value: value})
		}
	}
	return all
}

// CheckHeader refuses an op that is none of ops, and an expression that no model could give a value.
func (k *Kernel) CheckHeader(ops []string) error {
	if k.Op != "" && !slices.Contains(ops, k.Op) {
		if builtin := Builtin(k.Op); builtin != nil {
			return k.fault(k.opLine, "there is no op %q: that is a built-in kernel, whose op is %s", k.Op, builtin.Op)
		}
		return k.fault(k.opLine, "there is no op %q; the nearest are %s", k.Op, strings.Join(suggest.Near(k.Op, ops), ", "))
	}
	var known []string
	for _, c := range k.constants {
		known = append(known, c.name)
	}
	known = slices.Concat(known, Sizes(k.Op), batchNames, deviceNames)
	for i, e := range k.expressions() {
		if err := e.value.check(known); err != nil {
			return k.fault(e.line, "in %q: %v", e.value, err)
		}
		if i < len(k.lets) {
			known = append(known, e.name)
		}
	}
	for _, pass := range k.Passes {
		for _, size := range pass.grid {
			if _, err := size.Count(); err != nil && len(size.names()) == 0 {
				return k.fault(pass.line, "its grid: %v", err)
			}
		}
	}
	return nil
}

// names lists those whose values the expression needs.
func (e *Expression) names() []string {
	var names []string
	var visit func(node ast.Node) bool
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CallExpr:
			for _, argument := range node.Args {
				ast.Inspect(argument, visit)
			}
			return false
		case *ast.Ident:
			if node.Name != "true" && node.Name != "false" {
				names = append(names, node.Name)
			}
		}
		return true
	}
	ast.Inspect(e.tree, visit)
	return names
}

func (e *Expression) mentions(names []string) bool {
	return slices.ContainsFunc(e.names(), func(name string) bool { return slices.Contains(names, name) })
}

// check finds what is wrong with an expression whatever the known names' values are.
func (e *Expression) check(known []string) error {
	var fault error
	ast.Inspect(e.tree, func(node ast.Node) bool {
		if fault == nil && node != nil {
			fault = checkNode(node)
		}
		return fault == nil
	})
	if fault != nil {
		return fault
	}
	for _, name := range e.names() {
		if slices.Contains(known, name) {
			continue
		}
		if meant := suggest.Misspelt(name, known); meant != "" {
			return fmt.Errorf("%s has no value; did you mean %s?", name, meant)
		}
		return fmt.Errorf("%s has no value: it is no constant of the kernel or of its op, no earlier let, and none of T, KEYS and SPAN", name)
	}
	return nil
}

func checkNode(node ast.Node) error {
	switch node := node.(type) {
	case *ast.Ident, *ast.ParenExpr, *ast.UnaryExpr:
		return nil
	case *ast.BasicLit:
		if node.Kind == token.INT || node.Kind == token.FLOAT {
			return nil
		}
	case *ast.BinaryExpr:
		if node.Op == token.AND_NOT {
			return fmt.Errorf("a header has no operator %v", node.Op)
		}
		return nil
	case *ast.CallExpr:
		if name, ok := node.Fun.(*ast.Ident); ok && arities[name.Name] == len(node.Args) && len(node.Args) > 0 {
			return nil
		}
		return errors.New("the functions are min(a, b), max(a, b), clamp(a, least, most), select(no, yes, test), groups(a, b) and pow2(a)")
	}
	return errors.New("the host works out only numbers, names, operators and calls")
}

// perBatch reports whether a requirement can be judged only once a batch is at hand.
func (m *Module) perBatch(rule named) bool {
	return slices.ContainsFunc(rule.value.names(), func(name string) bool {
		isLet := slices.ContainsFunc(m.Kernel.lets, func(let named) bool { return let.name == name })
		return m.Values[name] == nil && (isLet || slices.Contains(batchNames, name))
	})
}

// require checks some of the header's requirements. batch is nil for those that need none.
func (m *Module) require(rules []named, batch Values) error {
	for _, rule := range rules {
		holds, err := rule.value.Value(m.Values, batch)
		if err != nil {
			return m.Kernel.fault(rule.line, "%v", err)
		}
		if Number(holds) != 0 {
			continue
		}
		fault := m.Kernel.fault(rule.line, "it requires %v, but has %s", rule.value, m.describe(rule.value, batch))
		if rule.value.String() == oneRow {
			fault.Message += ": a kernel for one row can serve DecodePhase only"
		}
		if slices.Contains(rule.value.names(), "WEIGHT_RUNS") {
			fault.Message += ": WEIGHT_RUNS holds for quantised weights whose rows are a multiple of 32 long"
		}
		fault.cause = ErrRequirement
		return fault
	}
	return nil
}

// KnowsSlots reports whether the kernel or its header looks at the cache's slots, which one sequence has from zero.
func (k *Kernel) KnowsSlots() bool {
	return slotField.MatchString(k.code) || k.HeaderNeeds("KEYS") || k.HeaderNeeds("SPAN")
}

var slotField = regexp.MustCompile(`\.\s*(keys|slot|first|end)\b`)

const oneRow = "T == 1"

// TakesOneRow reports whether the header requires "T == 1".
func (k *Kernel) TakesOneRow() bool {
	return slices.ContainsFunc(k.requires, func(rule named) bool { return rule.value.String() == oneRow })
}
