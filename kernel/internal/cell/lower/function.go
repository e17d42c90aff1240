package lower

import (
	"fmt"
	"go/ast"
	"go/token"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// function writes one function as source for yaegi.
type function struct {
	*build
	fn        *ssa.Function
	symbols   map[string]reflect.Value
	typeNames map[reflect.Type]string
	zeros     map[reflect.Type]operand
	values    map[ssa.Value][]operand // one for each component of a tuple
	variables strings.Builder
	body      strings.Builder
	position  token.Pos // of the instruction being written
	stored    token.Pos // the position that the frame holds at this point of the block
}

// operand is an expression of the written source.
type operand struct {
	text string
	typ  reflect.Type
}

func (o operand) String() string { return o.text }

var frame = operand{"frame", reflect.TypeFor[*machine.Frame]()}

// lower returns the interpreted function, with the parameters that a machine.Code gives it.
func (b *build) lower(fn *ssa.Function) func(values) values {
	f := &function{
		build: b, fn: fn, symbols: map[string]reflect.Value{}, position: fn.Pos(),
		typeNames: map[reflect.Type]string{}, zeros: map[reflect.Type]operand{}, values: map[ssa.Value][]operand{},
	}
	parameters := []string{"frame " + f.typeName(frame.typ), "position " + f.typeName(reflect.TypeFor[*int]())}
	parameter := func(value ssa.Value) {
		f.values[value] = []operand{{fmt.Sprint("p", len(parameters)), f.typeOf(value.Type())}}
		parameters = append(parameters, f.values[value][0].text+" "+f.typeName(f.values[value][0].typ))
	}
	for _, captured := range fn.FreeVars {
		parameter(captured)
	}
	for _, declared := range fn.Params {
		parameter(declared)
	}
	var results []string
	for _, result := range b.codes[fn].Results {
		results = append(results, f.typeName(result))
	}
	// Dominators come first, so that a value is written before its uses.
	for _, block := range fn.DomPreorder() {
		f.block(block)
	}

	// The jump skips the declarations, since yaegi has already made every variable when it enters a function.
	source := fmt.Sprintf("func F(%s) (%s) {\ngoto B0\n%s%sEnd:\n_ = frame\n}\n",
		strings.Join(parameters, ", "), strings.Join(results, ", "), &f.variables, &f.body)
	if isWrapper(fn) {
		return interpretLater(source, f.symbols)
	}
	body, err := interpret(source, f.symbols)
	if err != nil {
		refuse(fn.Pos(), "the kernel cannot compile this function: %v", err)
	}
	return forge.Body(body)
}

func (f *function) block(block *ssa.BasicBlock) {
	f.line("B%d:", block.Index)
	f.stored = token.NoPos
	for _, instruction := range schedule(block) {
		if instruction.Pos().IsValid() {
			f.position = instruction.Pos()
		}
		f.instruction(instruction)
	}
}

func (f *function) line(format string, arguments ...any) {
	fmt.Fprintf(&f.body, format+"\n", arguments...)
}

// locate records the position before an operation that may panic.
func (f *function) locate() {
	if f.stored != f.position {
		f.stored = f.position
		f.line("*position = %d", f.position)
	}
}

// panicIf writes a run-time check, which costs no position unless it fails.
func (f *function) panicIf(condition string, raise any, arguments ...operand) {
	f.line("if %s { *position = %d; %s(%s) }", condition, f.position, f.bind(reflect.ValueOf(raise)), join(arguments))
}

func (f *function) poll() {
	f.line("_ = %s", f.convert(frame, reflect.TypeFor[checkpoint]()))
}

// jump writes an edge of the control flow graph, with the assignments to the target's φ-nodes.
func (f *function) jump(from *ssa.BasicBlock, successor int) {
	to := from.Succs[successor]
	edge := slices.Index(to.Preds, from)
	var moves []string
	for _, instruction := range to.Instrs {
		phi, ok := instruction.(*ssa.Phi)
		if !ok || phi.Edges[edge] == phi {
			continue
		}
		target := f.result(phi)
		source := f.operandAs(phi.Edges[edge], target.typ)
		if other, ok := phi.Edges[edge].(*ssa.Phi); ok && other.Block() == to {
			source = f.temporary(source) // the assignments are simultaneous
		}
		moves = append(moves, target.text+" = "+source.text)
	}
	for _, move := range moves {
		f.line("%s", move)
	}
	if to.Index <= from.Index { // every loop has such an edge
		stored := f.stored
		f.locateEmptyLoop(from)
		f.locate()
		f.poll()
		f.stored = stored
	}
	f.line("goto B%d", to.Index)
}

// locateEmptyLoop moves the position to the next loop if a block, like that of `for {}`, has none of its own.
func (f *function) locateEmptyLoop(block *ssa.BasicBlock) {
	if f.fn.Syntax() == nil || slices.ContainsFunc(block.Instrs, func(in ssa.Instruction) bool { return in.Pos().IsValid() }) {
		return
	}
	for node := range ast.Preorder(f.fn.Syntax()) {
		if loop, ok := node.(*ast.ForStmt); ok && loop.End() > f.position {
			f.position = max(f.position, loop.Pos())
			return
		}
	}
}

func join(operands []operand) string {
	var texts []string
	for _, operand := range operands {
		texts = append(texts, operand.text)
	}
	return strings.Join(texts, ", ")
}
