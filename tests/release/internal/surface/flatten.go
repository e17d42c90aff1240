package surface

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// Flatten writes what a program can use of some packages as the source of one package, in which engine.Model is
// Engine_Model. Each type of the module that can be reached is declared there, wherever it is defined.
//
// apidiff needs this, since it knows another package's type by name only: it would take a move behind an alias for a
// break, and from then on miss every change to that type.
func Flatten(module string, promised ...*types.Package) (string, error) {
	f := &flattener{module: module, names: map[*types.TypeName]string{}, imports: map[string]string{}}
	var exports []export
	for _, pkg := range promised {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				exports = append(exports, export{FlatName(pkg.Name(), name), object})
			}
		}
	}
	for _, e := range exports {
		f.claim(e)
	}
	for _, e := range exports {
		f.declare(e)
	}
	for i := 0; i < len(f.reached); i++ { // a definition can reach more types
		f.define(f.reached[i])
	}

	var source strings.Builder
	source.WriteString("package api\n\n")
	for _, path := range slices.Sorted(maps.Keys(f.imports)) {
		fmt.Fprintf(&source, "import %s %q\n", f.imports[path], path)
	}
	formatted, err := format.Source([]byte(source.String() + f.body.String()))
	return string(formatted), err
}

// FlatName is what Flatten calls a package's member.
func FlatName(pkg, member string) string { return strings.ToUpper(pkg[:1]) + pkg[1:] + "_" + member }

type export struct {
	name string
	types.Object
}

type flattener struct {
	module  string
	names   map[*types.TypeName]string
	reached []*types.Named
	sealed  []*types.Named    // the exported interfaces that only the module can implement
	imports map[string]string // from path to name
	body    strings.Builder
}

func (f *flattener) line(format string, arguments ...any) {
	fmt.Fprintf(&f.body, format+"\n", arguments...)
}

func (f *flattener) owns(named *types.Named) bool {
	return named.Obj().Pkg() != nil && within(f.module, named.Obj().Pkg().Path())
}

// claim gives a type the first name under which it is exported, be that an alias.
func (f *flattener) claim(e export) {
	_, isType := e.Object.(*types.TypeName)
	named, isNamed := types.Unalias(e.Type()).(*types.Named)
	if !isType || !isNamed || !f.owns(named) || named.TypeArgs().Len() > 0 || f.names[named.Obj()] != "" {
		return
	}
	f.names[named.Obj()] = e.name
	f.reached = append(f.reached, named)
	if methods, ok := named.Underlying().(*types.Interface); ok && isSealed(methods) {
		f.sealed = append(f.sealed, named)
	}
}

func isSealed(methods *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(methods.Methods()), func(m *types.Func) bool { return !m.Exported() })
}

func (f *flattener) declare(e export) {
	switch object := e.Object.(type) {
	case *types.Const:
		spelled := f.spell(object.Type())
		if strings.HasPrefix(spelled, "untyped") {
			spelled = ""
		}
		f.line("const %s %s = %s", e.name, spelled, literal(object.Val()))
	case *types.Var:
		f.line("var %s %s", e.name, f.spell(object.Type()))
	case *types.Func:
		if parameters := f.typeParameters(object.Signature().TypeParams()); parameters != "" {
			f.line("func %s%s%s { panic(0) }", e.name, parameters, f.signature(object.Signature()))
		} else {
			f.line("func %s%s", e.name, f.signature(object.Signature()))
		}
	case *types.TypeName:
		if target := f.spell(object.Type()); target != e.name {
			f.line("type %s = %s", e.name, target)
		}
	}
}

func (f *flattener) define(named *types.Named) {
	name := f.names[named.Obj()]
	head := "\ntype " + name + f.typeParameters(named.TypeParams())
	switch underlying := named.Underlying().(type) {
	case *types.Interface:
		members := f.interfaceMembers(underlying)
		if isSealed(underlying) {
			members = append(members, "sealed()")
		}
		f.line("%s interface {\n%s\n}", head, strings.Join(members, "\n"))
		return
	case *types.Struct:
		f.line("%s struct {\n%s\n}", head, strings.Join(f.fields(named, underlying), "\n"))
	default:
		f.line("%s %s", head, f.spell(underlying))
	}
	f.methods(named)
}

// fields keeps of a struct's hidden fields only their effects: what they promote, and whether == works.
func (f *flattener) fields(named *types.Named, structure *types.Struct) []string {
	var direct, promoted []string
	for _, name := range fieldNames(structure, map[*types.Struct]bool{}) {
		object, index, _ := types.LookupFieldOrMethod(named, true, nil, name)
		field, selectable := object.(*types.Var)
		switch {
		case !selectable:
		case len(index) == 1:
			direct = append(direct, name+" "+f.spell(field.Type()))
		default:
			promoted = append(promoted, name+" "+f.spell(field.Type()))
		}
	}
	// A literal cannot name a promoted field, so they stay embedded.
	if promoted != nil {
		holder := "promotedIn" + f.names[named.Obj()]
		f.line("\ntype %s%s struct {\n%s\n}", holder, f.typeParameters(named.TypeParams()), strings.Join(promoted, "\n"))
		direct = append(direct, holder+ownArguments(named))
	}
	if !types.Comparable(structure) {
		direct = append(direct, "incomparable [0]func()")
	}
	return direct
}

// fieldNames lists the exported fields of a struct and of all that it embeds.
func fieldNames(structure *types.Struct, seen map[*types.Struct]bool) []string {
	seen[structure] = true
	var names []string
	for field := range structure.Fields() {
		if field.Exported() {
			names = append(names, field.Name())
		}
		inner := field.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if embedded, ok := inner.(*types.Struct); ok && field.Embedded() && !seen[embedded] {
			names = append(names, fieldNames(embedded, seen)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// methods declares a type's own and promoted methods alike. Each sealed interface that it implements is one more
// method, since apidiff does not see a pointer cease to implement one.
func (f *flattener) methods(named *types.Named) {
	receiver := f.names[named.Obj()] + ownArguments(named)
	pointer := types.NewPointer(named)
	ofValue := types.NewMethodSet(named)
	for selection := range types.NewMethodSet(pointer).Methods() {
		method := selection.Obj().(*types.Func)
		if !method.Exported() {
			continue
		}
		star := "*"
		if ofValue.Lookup(nil, method.Name()) != nil {
			star = ""
		}
		f.line("func (%s%s) %s%s", star, receiver, method.Name(), f.signature(method.Signature()))
	}
	for _, sealed := range f.sealed {
		methods := sealed.Underlying().(*types.Interface)
		if types.Implements(named, methods) {
			f.line("func (%s) Implements%s()", receiver, f.names[sealed.Obj()])
		} else if types.Implements(pointer, methods) {
			f.line("func (*%s) Implements%s()", receiver, f.names[sealed.Obj()])
		}
	}
}
