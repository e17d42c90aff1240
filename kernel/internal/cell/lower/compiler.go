// Package lower turns a checked cell into code that yaegi runs correctly.
//
// go/ssa reduces the cell to a few dozen kinds of instruction, which settles generics, closures, loops over functions
// and implicit conversions. Each function is then written out as flat Go, with one operation a line and only the
// types of package reflect, and given an interpreter of its own. Where yaegi's version of an operation differs from
// Go's, the line calls a compiled helper. Variables and functions live outside the interpreters, so cells share them.
package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/check"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// Compiler holds the run-time side of a session's declarations. It is not safe for concurrent use.
type Compiler struct {
	importer    *host.Importer
	machine     *machine.Machine
	types       typeutil.Map            // to reflect.Type
	forged      map[string]reflect.Type // by typeid.Identity
	versions    versions
	boxed       map[reflect.Type]bool        // the forms that some code puts in an interface, other than to print it
	functions   map[string]declaredFunction  // by full name
	methodSlots map[string]*forge.Slot       // by name, signature and receiver
	storage     map[*types.Var]reflect.Value // pointers
	// worthEntering picks the types in which an upgrade can find an interface.
	worthEntering func(reflect.Type) bool
}

// declaredFunction is the latest definition of a name. The earlier ones live only as long as the code that calls them.
type declaredFunction struct {
	object *types.Func
	layout string
	slot   *forge.Slot
}

// NewCompiler returns a compiler whose functions run on a machine.
func NewCompiler(importer *host.Importer, machine *machine.Machine) *Compiler {
	return &Compiler{
		importer: importer, machine: machine, forged: map[string]reflect.Type{},
		versions: versions{byLayout: map[string][]reflect.Type{}}, boxed: map[reflect.Type]bool{},
		functions: map[string]declaredFunction{}, methodSlots: map[string]*forge.Slot{}, storage: map[*types.Var]reflect.Value{},
		worthEntering: leadsTo(isDynamic),
	}
}

// build is the compilation of one cell. Nothing that earlier cells can see changes until its effects are applied.
type build struct {
	*Compiler
	unit     *check.Unit
	program  *ssa.Program
	natives  map[types.Object]any
	codes    map[*ssa.Function]*machine.Code
	slots    map[*ssa.Function]*forge.Slot
	queue    []func()
	effects  []func()
	undo     []func()
	reverts  []func() // of a library's effects
	newTypes []types.Type
	// stale is the earlier forms of the types whose methods change, if interfaces may hold values of them.
	stale []reflect.Type
}

// Cell is a compiled cell or library.
type Cell struct {
	entries []*forge.Slot
	reached reflect.Value
	undo    []func() // each puts back the value of a variable that was zeroed
	// Revert, which only a library has, puts its earlier version back.
	Revert func()
}

// Run runs the cell, on a goroutine of the machine.
func (c *Cell) Run() {
	for _, entry := range c.entries {
		entry.Pointer(reflect.TypeFor[func()]()).Elem().Call(nil)
	}
}

// Finish returns the final value of the unit's Reached. If that is zero, the earlier variables get their values back.
func (c *Cell) Finish() (reached int) {
	if c.reached.IsZero() {
		for _, undo := range c.undo {
			undo()
		}
	}
	return int(c.reached.Int())
}

// Compile lowers a cell, and replaces the functions that it redefines.
// Natives gives the values of the unit's functions that have no body. It may add to the unit's warnings.
// After an error nothing has changed.
func (c *Compiler) Compile(unit *check.Unit, natives map[types.Object]any) (cell *Cell, err error) {
	b := &build{
		Compiler: c, unit: unit, natives: natives,
		codes: map[*ssa.Function]*machine.Code{}, slots: map[*ssa.Function]*forge.Slot{},
	}
	defer func() {
		if failure := recover(); failure != nil {
			err = b.abandon(failure)
		}
	}()
	main := b.buildSSA()
	for _, variable := range unit.Variables {
		b.allocate(variable)
	}
	for _, typ := range unit.Types {
		b.typeOf(typ) // a new form must replace the earlier one even if this cell has no value of it
	}
	for _, function := range unit.Functions {
		b.slot(b.program.FuncValue(function))
	}
	var entries []*forge.Slot
	if setUp := main.Func("init"); len(setUp.Blocks) > 1 || len(setUp.Blocks[0].Instrs) > 1 { // mostly it only returns
		entries = append(entries, b.slot(setUp))
	}
	for _, function := range unit.Entries {
		entries = append(entries, b.slot(b.program.FuncValue(function)))
	}
	for i := 0; i < len(b.queue); i++ {
		b.queue[i]()
	}
	for _, effect := range b.effects {
		effect()
	}
	if b.stale != nil {
		unit.Warnings = append(unit.Warnings, b.upgradeVariables()...)
	}
	if typeid.IsLibrary(unit.Package) {
		return &Cell{entries: entries, Revert: b.revert}, nil
	}
	return &Cell{entries: entries, reached: b.Variable(unit.Reached), undo: b.undo}, nil
}

func (b *build) onRevert(action func()) { b.reverts = append(b.reverts, action) }

func (b *build) revert() {
	b.stale = nil
	for _, action := range slices.Backward(slices.Concat(b.undo, b.reverts)) {
		action()
	}
	if b.stale != nil {
		_ = b.upgradeVariables() // its warnings were given when the library was compiled
	}
}

func (b *build) abandon(failure any) error {
	for _, typ := range b.newTypes {
		b.types.Delete(typ) // their methods were never installed
	}
	for _, variable := range b.unit.Variables {
		b.Release(variable.Var)
	}
	if refusal, ok := failure.(syntax.Errors); ok {
		return refusal
	}
	return syntax.Errors{{Message: fmt.Sprint("the kernel cannot compile this cell: ", failure)}}
}

func refuse(position token.Pos, format string, arguments ...any) {
	panic(syntax.Errors{{Position: position, Message: fmt.Sprintf(format, arguments...)}})
}

func (b *build) allocate(variable check.Variable) {
	pointer := reflect.New(b.typeOf(variable.Type()))
	if shared, ok := b.storage[variable.Replaces]; ok {
		pointer = reflect.NewAt(pointer.Type().Elem(), shared.UnsafePointer())
	}
	b.storage[variable.Var] = pointer
	if variable.Reset && variable.Replaces != nil {
		earlier := reflect.New(pointer.Type().Elem()).Elem()
		earlier.Set(pointer.Elem())
		b.effects = append(b.effects, pointer.Elem().SetZero)
		b.undo = append(b.undo, func() { pointer.Elem().Set(earlier) })
	}
}

// Variable returns a top-level variable of a compiled cell.
func (c *Compiler) Variable(variable *types.Var) reflect.Value { return c.storage[variable].Elem() }

// Release lets the collector have a variable or a function that no later cell can name.
func (c *Compiler) Release(object types.Object) {
	switch object := object.(type) {
	case *types.Var:
		delete(c.storage, object)
	case *types.Func:
		if c.functions[object.FullName()].object == object {
			delete(c.functions, object.FullName())
		}
	}
}

// maxOperands is the most that package reflect allows a function, less the frame and the position.
const maxOperands = 128 - 2

// code returns a function's code, which is filled in later so that functions can refer to each other.
func (b *build) code(fn *ssa.Function) *machine.Code {
	if b.codes[fn] == nil {
		if count := len(fn.Params) + fn.Signature.Results().Len() + len(fn.FreeVars); count > maxOperands {
			refuse(fn.Pos(), "this function has %d parameters, results and captured variables, and the limit is %d: put some in a struct", count, maxOperands)
		}
		code := &machine.Code{Machine: b.machine, Name: displayName(fn), Wrapper: isWrapper(fn)}
		b.codes[fn], code.Results = code, b.typesOf(typeid.Parts(fn.Signature.Results()))
		b.queue = append(b.queue, func() { code.Body = b.lower(fn) })
	}
	return b.codes[fn]
}

// slot returns the place from which an interpreted function is called.
// A declared function shares it with its earlier definitions, unless its signature has changed.
func (b *build) slot(fn *ssa.Function) *forge.Slot {
	if slot := b.slots[fn]; slot != nil {
		return slot
	}
	switch object, ok := fn.Object().(*types.Func); {
	case !ok || isWrapper(fn) || len(fn.TypeArgs()) > 0:
		b.slots[fn] = forge.NewSlot()
	case fn.Signature.Recv() != nil:
		b.slots[fn] = b.methodSlot(fn.Signature.Recv().Type(), object)
	case !typeid.IsUsersPackage(object.Pkg()) || object.Name() == "init" || object.Name() == check.BodyName:
		b.slots[fn] = forge.NewSlot()
	default:
		b.slots[fn] = b.functionSlot(object, fn.Blocks != nil)
	}
	b.define(b.slots[fn], fn)
	return b.slots[fn]
}

func (b *build) functionSlot(object *types.Func, hasBody bool) *forge.Slot {
	name, layout := object.FullName(), typeid.Layout(object.Type())
	latest := b.functions[name]
	if latest.layout != layout {
		if !hasBody {
			refuse(object.Pos(), "generic code still calls this %s, which has been replaced: run the cell that calls it again", object.Name())
		}
		latest.slot = forge.NewSlot()
	}
	if hasBody {
		b.effects = append(b.effects, func() {
			if earlier, ok := b.functions[name]; ok {
				b.onRevert(func() { b.functions[name] = earlier })
			}
			b.functions[name] = declaredFunction{object, layout, latest.slot}
		})
	}
	return latest.slot
}

func (b *build) methodSlot(receiver types.Type, method *types.Func) *forge.Slot {
	key := method.Pkg().Path() + "." + method.Name() + typeid.Layout(method.Type()) + typeid.Layout(receiver)
	if b.methodSlots[key] == nil {
		slot, err := forge.NewMethodSlot()
		if err != nil {
			refuse(method.Pos(), "%v", err)
		}
		b.methodSlots[key] = slot
	}
	return b.methodSlots[key]
}

// define fills a slot with a function, if this cell has its body.
func (b *build) define(slot *forge.Slot, fn *ssa.Function) {
	if fn.Blocks != nil {
		function := b.code(fn).Func(b.funcType(fn.Signature.Recv(), fn.Signature), nil)
		b.effects = append(b.effects, func() {
			if earlier := slot.Function(function.Type()); !earlier.IsNil() {
				b.onRevert(func() { slot.Set(earlier) })
			}
			slot.Set(function)
		})
	}
}

// isWrapper reports whether go/ssa made the function to forward to a method.
func isWrapper(fn *ssa.Function) bool {
	return fn.Syntax() == nil && fn.Blocks != nil && fn.Object() != nil
}

// displayName names a function in a traceback. A cell's own statements have no name.
func displayName(fn *ssa.Function) string {
	switch {
	case fn.Synthetic == "range-over-func yield":
		return displayName(fn.Parent())
	case fn.Parent() != nil:
		return "a function literal"
	case fn.Object() == nil || fn.Name() == check.BodyName:
		return ""
	case typeid.IsLibrary(fn.Object().Pkg()):
		return fn.Object().Pkg().Name() + "." + host.DocKey(nil, fn.Object())
	}
	return host.DocKey(nil, fn.Object())
}
