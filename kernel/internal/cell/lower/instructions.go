package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// instruction writes the operations that yaegi does itself, and passes the others on.
func (f *function) instruction(instruction ssa.Instruction) {
	switch in := instruction.(type) {
	case *ssa.Phi: // assigned on the edges
	case *ssa.Extract:
		f.values[in] = f.results(in.Tuple)[in.Index:][:1]
	case *ssa.Jump:
		f.jump(in.Block(), 0)
	case *ssa.If:
		f.line("if %s {", f.variable(in.Cond))
		f.jump(in.Block(), 0)
		f.line("}")
		f.jump(in.Block(), 1)
	case *ssa.Return:
		f.returning(in)
	case *ssa.Alloc:
		f.allocation(in)
	case *ssa.Store:
		if !isBlankField(in.Addr) {
			f.line("%s = %s", f.place(in.Addr), f.operandAs(in.Val, f.typeOf(in.Addr.Type()).Elem()))
		}
	case *ssa.UnOp:
		f.unary(in)
	case *ssa.BinOp:
		f.binary(in)
	case *ssa.FieldAddr:
		f.checkNil(in.X)
		f.address(in, f.field(f.variable(in.X), structureOf(in), in.Field, f.typeOf(in.Type())).text)
	case *ssa.Field:
		structure := operand{text: "&" + f.variable(in.X).text}
		f.line("%s = *%s", f.result(in), f.field(structure, in.X.Type(), in.Field, reflect.PointerTo(f.result(in).typ)))
	case *ssa.IndexAddr:
		list, index := f.element(in.X, in.Index)
		if f.typeOf(in.X.Type()).Kind() == reflect.Pointer && !isFused(in) {
			list += "[:]" // yaegi takes the address of a slice's element only
		}
		f.address(in, fmt.Sprintf("&%s[%s]", list, index))
	case *ssa.Index:
		list, index := f.element(in.X, in.Index)
		f.line("%s = %s[%s]", f.result(in), list, index)
	case *ssa.MakeInterface:
		f.boxing(in)
	case *ssa.ChangeInterface:
		if source := f.operand(in.X); source.typ.Implements(f.typeOf(in.Type())) {
			f.line("%s = %s", f.result(in), source)
		} else { // go/ssa converts the right side of == to the left's type even if that is the narrower one
			f.values[in] = []operand{source}
		}
	case *ssa.ChangeType:
		f.conversion(in, in.X)
	case *ssa.Convert:
		f.conversion(in, in.X)
	case *ssa.Panic:
		f.call(nil, f.bind(reflect.ValueOf(machine.Panic)), f.operand(in.X))
	case ssa.CallInstruction:
		f.callInstruction(in)
	case *ssa.RunDefers:
		f.call(nil, f.bind(reflect.ValueOf((*machine.Frame).RunDefers)), frame)
	default:
		f.helped(instruction)
	}
}

func (f *function) returning(in *ssa.Return) {
	// go/ssa forgets to run the deferred calls of a function that defers only inside loops over functions.
	runsDefers := func(other ssa.Instruction) bool { _, ok := other.(*ssa.RunDefers); return ok }
	if reload := f.fn.Recover; reload != nil && in.Block() != reload && !slices.ContainsFunc(in.Block().Instrs, runsDefers) {
		f.instruction(&ssa.RunDefers{})
		f.line("goto B%d", reload.Index)
		return
	}
	var results []operand
	for i, typ := range f.codes[f.fn].Results {
		results = append(results, f.operandAs(in.Results[i], typ))
	}
	if results == nil { // yaegi loops for ever on a bare return that two jumps lead to
		f.line("goto End")
	} else {
		f.line("return %s", join(results))
	}
}

// isBlankField reports whether a pointer is to a field named _, which stays zero whatever a literal gives it.
func isBlankField(pointer ssa.Value) bool {
	field, ok := pointer.(*ssa.FieldAddr)
	return ok && structureOf(field).Underlying().(*types.Struct).Field(field.Field).Name() == "_"
}

func structureOf(field *ssa.FieldAddr) types.Type {
	return field.X.Type().Underlying().(*types.Pointer).Elem()
}

func (f *function) allocation(alloc *ssa.Alloc) {
	f.line("%s = new(%s)", f.result(alloc), f.typeName(f.result(alloc).typ.Elem()))
	inRecover := func(user ssa.Instruction) bool { return user.Block() == f.fn.Recover }
	if slices.ContainsFunc(*alloc.Referrers(), inRecover) {
		f.help(nil, func(in values) values {
			in[0].Interface().(*machine.Frame).AddResult(in[1])
			return nil
		}, frame, f.result(alloc))
	}
}

// onlyUser returns the single instruction that uses a value, if it is in the same block. Such a value needs no variable.
func onlyUser(value ssa.Value) ssa.Instruction {
	if users := *value.Referrers(); len(users) == 1 && users[0].Block() == value.(ssa.Instruction).Block() {
		return users[0]
	}
	return nil
}

// isFused reports whether an address is written out in the one load or store that uses it.
func isFused(address ssa.Value) bool {
	load, _ := onlyUser(address).(*ssa.UnOp)
	store, _ := onlyUser(address).(*ssa.Store)
	return load != nil || store != nil && store.Val != address
}

func (f *function) address(value ssa.Value, expression string) {
	if isFused(value) {
		f.values[value] = []operand{{expression, f.typeOf(value.Type())}}
		return
	}
	f.line("%s = %s", f.result(value), expression)
}

// place returns the variable that a pointer points to.
func (f *function) place(pointer ssa.Value) string {
	f.checkNil(pointer)
	expression := f.operand(pointer).text
	if element, ok := strings.CutPrefix(expression, "&"); ok {
		return element
	}
	return "*" + expression
}

func (f *function) checkNil(value ssa.Value) {
	switch value.(type) {
	case *ssa.Alloc, *ssa.FieldAddr, *ssa.IndexAddr, *ssa.Global, *ssa.Function, *ssa.MakeClosure:
		return
	case *ssa.FreeVar:
		if !isWrapper(f.fn) { // a closure captures addresses, but a method value captures its receiver
			return
		}
	}
	f.panicIf(f.operand(value).text+" == nil", panicNil)
}

func (f *function) field(pointer operand, structure types.Type, index int, result reflect.Type) operand {
	return f.convert(f.convert(pointer, offsetType(f.fieldOffset(structure, index, f.position))), result)
}

// element checks an index into a slice, a string, an array or a pointer to an array, and returns the two as written.
func (f *function) element(container, index ssa.Value) (string, string) {
	list, at := f.variable(container), f.variable(index)
	if at.typ != intType {
		at = f.temporary(f.convert(at, intType))
	}
	length := operand{text: "len(" + list.text + ")"}
	array := list.typ
	if array.Kind() == reflect.Pointer {
		f.checkNil(container)
		array = array.Elem()
		list.text = fmt.Sprintf("(*%s)(%s)", f.typeName(array), list) // yaegi indexes only the pointer types that it made
	}
	if array.Kind() == reflect.Array {
		length.text = fmt.Sprint(array.Len())
	}
	literal, _ := index.(*ssa.Const)
	if array.Kind() != reflect.Array || literal == nil || literal.Int64() < 0 || literal.Int64() >= int64(array.Len()) {
		f.panicIf(fmt.Sprintf("%s < 0 || %[1]s >= %s", at, length), panicIndex, at, length)
	}
	return list.text, at.text
}

func (f *function) unary(in *ssa.UnOp) {
	switch in.Op {
	case token.MUL:
		f.line("%s = %s", f.result(in), f.place(in.X))
	case token.ARROW:
		f.help(in, receive(len(f.results(in))), f.operand(in.X))
	default:
		f.line("%s = %s%s", f.result(in), in.Op, f.variable(in.X))
	}
}

func (f *function) binary(in *ssa.BinOp) {
	switch in.Op {
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
		f.comparison(in)
		return
	}
	x, y := f.variable(in.X), f.operand(in.Y)
	literal, _ := in.Y.(*ssa.Const)
	switch in.Op {
	case token.QUO, token.REM:
		f.locate()
	case token.SHL, token.SHR:
		if isSigned(y.typ) && (literal == nil || literal.Int64() < 0) {
			y = f.variable(in.Y)
			f.panicIf(y.text+" < 0", panicShift)
		}
	}
	f.line("%s = %s %s %s", f.result(in), x, in.Op, y)
}

func (f *function) comparison(in *ssa.BinOp) {
	var condition string
	switch typ := f.typeOf(in.X.Type()); {
	case isBasic(typ):
		condition = fmt.Sprintf("%s %s %s", f.variable(in.X), in.Op, f.operandAs(in.Y, typ))
	case isNil(in.Y) && typ.Kind() != reflect.UnsafePointer:
		condition = fmt.Sprintf("%s %s nil", f.variable(in.X), in.Op)
	case isNil(in.X) && typ.Kind() != reflect.UnsafePointer:
		condition = fmt.Sprintf("%s %s nil", f.variable(in.Y), in.Op)
	default:
		versions, wanted, result := &f.versions, in.Op == token.EQL, f.result(in).typ
		f.help(in, func(in values) values {
			return values{reflect.ValueOf(versions.equal(in[0], in[1]) == wanted).Convert(result)}
		}, f.operands(in.X, in.Y)...)
		return
	}
	if _, branches := onlyUser(in).(*ssa.If); branches {
		f.values[in] = []operand{{condition, boolType}}
		return
	}
	result := f.result(in)
	truth := func(value bool) operand { return f.bind(reflect.ValueOf(value).Convert(result.typ)) }
	f.line("if %s { %s = %s } else { %[2]s = %[4]s }", condition, result, truth(true), truth(false))
}

func isNil(value ssa.Value) bool {
	literal, ok := value.(*ssa.Const)
	return ok && literal.IsNil()
}

func (f *function) conversion(in, from ssa.Value) {
	result, source := f.result(in), f.variable(from)
	switch {
	case result.typ.Kind() == reflect.Interface:
		f.line("%s = %s", result, source)
	case isNumber(source.typ) && isNumber(result.typ) || isPointer(source.typ) && isPointer(result.typ):
		f.line("%s = %s", result, f.convert(source, result.typ))
	case source.typ.Kind() == reflect.String || result.typ.Kind() == reflect.String:
		f.help(in, convertText(result.typ), source)
	default:
		f.help(in, func(in values) values { return values{forge.Cast(in[0], result.typ)} }, source)
	}
}
