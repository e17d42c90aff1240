package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

var (
	anyType  = reflect.TypeFor[any]()
	boolType = reflect.TypeFor[bool]()
	byteType = reflect.TypeFor[byte]()
	intType  = reflect.TypeFor[int]()
)

// zeros has a value of each basic type. go/ssa gives the invalid type to results that nothing reads.
var zeros = map[types.BasicKind]any{
	types.Invalid: false, types.Bool: false, types.String: "", types.UnsafePointer: unsafe.Pointer(nil), types.UntypedNil: (*byte)(nil),
	types.Int: 0, types.Int8: int8(0), types.Int16: int16(0), types.Int32: int32(0), types.Int64: int64(0),
	types.Uint: uint(0), types.Uint8: uint8(0), types.Uint16: uint16(0), types.Uint32: uint32(0), types.Uint64: uint64(0),
	types.Uintptr: uintptr(0), types.Float32: float32(0), types.Float64: 0.0, types.Complex64: complex64(0), types.Complex128: 0i,
}

var directions = map[types.ChanDir]reflect.ChanDir{
	types.SendRecv: reflect.BothDir, types.SendOnly: reflect.SendDir, types.RecvOnly: reflect.RecvDir,
}

// typeOf returns the run-time form of a type.
func (b *build) typeOf(typ types.Type) reflect.Type {
	typ = types.Default(types.Unalias(typ))
	if known := b.types.At(typ); known != nil {
		return known.(reflect.Type)
	}
	made := b.compiledType(typ)
	if made == nil && needsForging(typ) {
		return b.forgeType(typ)
	}
	if made == nil {
		made = b.compose(typ)
	}
	b.remember(typ, made)
	return made
}

func (b *build) remember(typ types.Type, made reflect.Type) {
	b.types.Set(typ, made)
	b.newTypes = append(b.newTypes, typ)
}

func (b *build) compiledType(typ types.Type) reflect.Type {
	named, ok := typ.(*types.Named)
	if !ok || !b.importer.IsCompiled(named.Obj()) || slices.ContainsFunc(typeid.Mentioned(named), typeid.IsUsers) {
		return nil
	}
	return b.importer.RuntimeType(named)
}

func needsForging(typ types.Type) bool {
	switch typ := typ.(type) {
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(typ.Fields()), (*types.Var).Embedded)
	case *types.Interface:
		return typ.NumMethods() > 0
	}
	_, named := typ.(*types.Named)
	return named
}

// compose makes the types that package reflect can make.
func (b *build) compose(typ types.Type) reflect.Type {
	switch typ := typ.(type) {
	case *types.Basic:
		return reflect.TypeOf(zeros[typ.Kind()])
	case *types.Pointer:
		return reflect.PointerTo(b.typeOf(typ.Elem()))
	case *types.Slice:
		return reflect.SliceOf(b.typeOf(typ.Elem()))
	case *types.Array:
		return reflect.ArrayOf(int(typ.Len()), b.typeOf(typ.Elem()))
	case *types.Map:
		return reflect.MapOf(b.typeOf(typ.Key()), b.typeOf(typ.Elem()))
	case *types.Chan:
		return reflect.ChanOf(directions[typ.Dir()], b.typeOf(typ.Elem()))
	case *types.Signature:
		return b.funcType(nil, typ)
	case *types.Struct:
		return reflect.StructOf(b.fields(typ))
	case *types.Interface:
		return anyType
	}
	panic(fmt.Sprintf("no run-time form for the type %s", typ))
}

func (b *build) typesOf(list []types.Type) (made []reflect.Type) {
	for _, typ := range list {
		made = append(made, b.typeOf(typ))
	}
	return made
}

// funcType makes a function's type, with its receiver, if one is given, as the first parameter.
func (b *build) funcType(receiver *types.Var, signature *types.Signature) reflect.Type {
	parameters := typeid.Parts(signature.Params())
	if receiver != nil {
		parameters = slices.Insert(parameters, 0, receiver.Type())
	}
	return reflect.FuncOf(b.typesOf(parameters), b.typesOf(typeid.Parts(signature.Results())), signature.Variadic())
}

func (b *build) fields(structure *types.Struct) (fields []reflect.StructField) {
	for i := range structure.NumFields() {
		field := structure.Field(i)
		fields = append(fields, reflect.StructField{
			Name: field.Name(), PkgPath: privatePath(field), Type: b.typeOf(field.Type()),
			Tag: reflect.StructTag(structure.Tag(i)), Anonymous: field.Embedded(),
		})
	}
	return fields
}

func privatePath(member types.Object) string {
	if member.Exported() {
		return ""
	}
	return member.Pkg().Path()
}

// forgeType makes a named, embedding or interface type. One that was declared before, just the same, keeps its
// run-time form, so that old values stay valid; its methods get the new bodies.
func (b *build) forgeType(typ types.Type) reflect.Type {
	outline := b.outline(typ)
	if known := b.types.At(typ); known != nil {
		return known.(reflect.Type) // its name led back to it
	}
	identity := typeid.Identity(typ)
	made, reused := b.forged[identity]
	// A reused type still goes through a draft, which is then dropped: that visits its parts and methods.
	draft := forge.NewDraft(outline)
	if !reused {
		made = draft.Type()
		b.forged[identity] = made
	}
	b.remember(typ, made)

	switch underlying := typ.Underlying().(type) {
	case *types.Struct:
		draft.DefineStruct(b.fields(underlying))
	case *types.Interface:
		draft.DefineInterface(b.interfaceMethods(underlying))
	default:
		draft.Define(b.typeOf(underlying))
	}
	draft.SetMethods(b.methods(typ))
	layout := typeid.Layout(typ)
	b.effects = append(b.effects, func() {
		if replaced := b.promote(layout, made); replaced != nil {
			b.onRevert(func() { b.promote(layout, replaced) })
		}
	})
	return made
}

// promote makes a form the newest of its layout, and returns the one that it replaces, if any.
func (b *build) promote(layout string, form reflect.Type) (replaced reflect.Type) {
	if replaced = b.versions.add(layout, form); b.boxed[replaced] {
		b.boxed[form], b.stale = true, append(b.stale, replaced)
	}
	return replaced
}

func (b *build) interfaceMethods(typ *types.Interface) (methods []forge.Method) {
	for method := range typ.Methods() {
		methods = append(methods, b.method(method))
	}
	return methods
}

func (b *build) method(method *types.Func) forge.Method {
	return forge.Method{Name: method.Name(), Path: privatePath(method), Type: b.funcType(nil, method.Signature())}
}

func (b *build) methods(typ types.Type) (methods []forge.Method) {
	slot := func(selection *types.Selection) *forge.Slot {
		slot := b.methodSlot(selection.Recv(), selection.Obj().(*types.Func))
		b.queue = append(b.queue, func() { b.defineMethod(slot, selection) })
		return slot
	}
	onValue := b.program.MethodSets.MethodSet(typ)
	for selection := range b.program.MethodSets.MethodSet(types.NewPointer(typ)).Methods() {
		object := selection.Obj().(*types.Func)
		method := b.method(object)
		method.Pointer = slot(selection)
		if selection := onValue.Lookup(object.Pkg(), object.Name()); selection != nil {
			method.Value = slot(selection)
		}
		methods = append(methods, method)
	}
	return methods
}

func (b *build) defineMethod(slot *forge.Slot, selection *types.Selection) {
	fn := b.program.MethodValue(selection)
	if fn.Blocks == nil && b.importer.IsCompiled(fn.Object()) {
		slot.Set(missingFunction(fn, b.funcType(fn.Signature.Recv(), fn.Signature)))
	}
	b.define(slot, fn)
}

func (b *build) outline(typ types.Type) forge.Outline {
	outline := forge.Outline{
		Twin:    b.twin(typ.Underlying()),
		Methods: b.program.MethodSets.MethodSet(types.NewPointer(typ)).Len(),
	}
	var parts []string
	switch typ := typ.(type) {
	case *types.Named:
		outline.Name, outline.Path = typ.Obj().Pkg().Name()+"."+typ.Obj().Name(), typ.Obj().Pkg().Path()
		for _, argument := range b.typesOf(typeid.Parts(typ)) {
			parts = append(parts, argument.String())
		}
		if parts != nil {
			outline.Name += "[" + strings.Join(parts, ",") + "]"
		}
	case *types.Struct:
		for _, field := range b.fields(typ) {
			if field.Anonymous {
				field.Name = ""
			}
			parts = append(parts, strings.TrimSpace(field.Name+" "+field.Type.String()))
		}
		outline.Name = "struct { " + strings.Join(parts, "; ") + " }"
	case *types.Interface:
		for _, method := range b.interfaceMethods(typ) {
			parts = append(parts, method.Name+strings.TrimPrefix(method.Type.String(), "func"))
		}
		outline.Name = "interface { " + strings.Join(parts, "; ") + " }"
	}
	return outline
}

// twin returns a type with the same layout and equality, which mentions no type under construction.
func (b *build) twin(typ types.Type) reflect.Type {
	if compiled := b.compiledType(types.Unalias(typ)); compiled != nil {
		return compiled
	}
	switch typ := typ.Underlying().(type) {
	case *types.Pointer:
		return reflect.TypeFor[*byte]()
	case *types.Slice:
		return reflect.TypeFor[[]byte]()
	case *types.Map:
		return reflect.TypeFor[map[byte]byte]()
	case *types.Chan:
		return reflect.TypeFor[chan byte]()
	case *types.Signature:
		dummies := func(count int) []reflect.Type { return slices.Repeat([]reflect.Type{byteType}, count) }
		return reflect.FuncOf(dummies(typ.Params().Len()), dummies(typ.Results().Len()), false)
	case *types.Interface:
		if typ.NumMethods() > 0 {
			return reflect.TypeFor[error]()
		}
	case *types.Array:
		return reflect.ArrayOf(int(typ.Len()), b.twin(typ.Elem()))
	case *types.Struct:
		var fields []reflect.StructField
		for field := range typ.Fields() {
			fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", len(fields)), Type: b.twin(field.Type())})
		}
		return reflect.StructOf(fields)
	}
	return b.compose(typ.Underlying())
}

// fieldOffset finds a field by name, since the unexported fields of compiled types differ between systems.
func (b *build) fieldOffset(structure types.Type, index int, position token.Pos) uintptr {
	made, name := b.typeOf(structure), structure.Underlying().(*types.Struct).Field(index).Name()
	if index < made.NumField() && made.Field(index).Name == name {
		return made.Field(index).Offset
	}
	field, ok := made.FieldByName(name)
	if !ok || len(field.Index) > 1 {
		refuse(position, "%s has no field %s on this system", structure, name)
	}
	return field.Offset
}
