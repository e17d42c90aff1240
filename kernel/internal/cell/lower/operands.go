package lower

import (
	"fmt"
	"go/constant"
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// bind makes a compiled value available to the source. yaegi takes a nil pointer for a type, so it must not be one.
func (f *function) bind(value reflect.Value) operand {
	name := fmt.Sprint("S", len(f.symbols))
	f.symbols[name] = value
	return operand{"h." + name, value.Type()}
}

func (f *function) typeName(typ reflect.Type) string {
	if f.typeNames[typ] == "" {
		f.typeNames[typ] = f.bind(reflect.Zero(reflect.PointerTo(typ))).text
	}
	return f.typeNames[typ]
}

func (f *function) declare(typ reflect.Type) operand {
	name := fmt.Sprint("v", f.variables.Len())
	fmt.Fprintf(&f.variables, "var %s %s\n", name, f.typeName(typ))
	return operand{name, typ}
}

func (f *function) temporary(value operand) operand {
	variable := f.declare(value.typ)
	f.line("%s = %s", variable, value)
	return variable
}

// results returns the variables that hold an instruction's value.
func (f *function) results(value ssa.Value) []operand {
	if f.values[value] == nil {
		components := []types.Type{value.Type()}
		if tuple, ok := value.Type().(*types.Tuple); ok {
			components = typeid.Parts(tuple)
		}
		for _, typ := range f.typesOf(components) {
			f.values[value] = append(f.values[value], f.declare(typ))
		}
	}
	return f.values[value]
}

func (f *function) result(value ssa.Value) operand { return f.results(value)[0] }

func (f *function) operand(value ssa.Value) operand {
	switch value := value.(type) {
	case *ssa.Const:
		return f.constant(value, f.typeOf(value.Type()))
	case *ssa.Global:
		return f.bind(f.global(value))
	case *ssa.Function:
		return f.callable(value)
	}
	return f.result(value)
}

func (f *function) operands(values ...ssa.Value) (operands []operand) {
	for _, value := range values {
		operands = append(operands, f.operand(value))
	}
	return operands
}

// operandAs is operand for a place of a known type, which settles what go/ssa leaves untyped.
func (f *function) operandAs(value ssa.Value, typ reflect.Type) operand {
	if literal, ok := value.(*ssa.Const); ok {
		return f.constant(literal, typ)
	}
	found := f.operand(value)
	if !found.typ.AssignableTo(typ) {
		return f.temporary(f.convert(found, typ))
	}
	return found
}

// variable is operand for a place where yaegi would fold a bound value as a constant, and apply the rules of constants.
func (f *function) variable(value ssa.Value) operand {
	found := f.operand(value)
	if strings.HasPrefix(found.text, "h.") {
		return f.temporary(found)
	}
	return found
}

func (f *function) convert(value operand, to reflect.Type) operand {
	return operand{fmt.Sprintf("%s(%s)", f.typeName(to), value), to}
}

func (f *function) constant(literal *ssa.Const, typ reflect.Type) operand {
	if typ.Kind() == reflect.UnsafePointer && literal.Value != nil && literal.Uint64() != 0 {
		return f.bind(forge.Cast(reflect.ValueOf(literal.Uint64()), typ))
	}
	if !isBasic(typ) { // a zero value
		if f.zeros[typ].typ == nil {
			f.zeros[typ] = f.declare(typ)
		}
		return f.zeros[typ]
	}
	var value any
	switch {
	case literal.Value == nil:
		return f.bind(reflect.Zero(typ))
	case typ.Kind() == reflect.Bool:
		value = constant.BoolVal(literal.Value)
	case literal.Value.Kind() == constant.String:
		value = constant.StringVal(literal.Value)
	case isSigned(typ) || typ.Kind() == reflect.String:
		value = literal.Int64()
	case isUnsigned(typ):
		value = literal.Uint64()
	case isFloat(typ):
		value = literal.Float64()
	default:
		value = literal.Complex128()
	}
	return f.bind(reflect.ValueOf(value).Convert(typ))
}

func (f *function) global(global *ssa.Global) reflect.Value {
	variable := global.Object().(*types.Var)
	pointer, ok := f.storage[variable]
	if f.importer.IsCompiled(variable) {
		if pointer, ok = f.importer.Symbol(variable); !ok {
			refuse(f.position, "%s is missing from the kernel's symbol tables", global)
		}
	} else if !ok {
		refuse(f.position, "this uses a variable %s that has been replaced: run the cell that uses it again", variable.Name())
	}
	return reflect.NewAt(f.typeOf(variable.Type()), pointer.UnsafePointer())
}
