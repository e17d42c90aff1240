// Package typeid tells when a type that a cell declares again is still the same type.
package typeid

import (
	"fmt"
	"go/types"
	"iter"
	"slices"
	"strings"
)

// Main is the path of the package to which all cells belong.
const Main = "main"

// Layout is equal for types whose values can stand for each other: they may differ only in their methods.
func Layout(typ types.Type) string { return describe(typ, false) }

// Identity is equal for types with one layout and the same method sets.
func Identity(typ types.Type) string { return describe(typ, true) }

func describe(typ types.Type, withMethods bool) string {
	var text strings.Builder
	seen := map[string]int{}
	var write func(types.Type)
	write = func(typ types.Type) {
		typ = types.Unalias(typ)
		text.WriteString(label(typ) + "(")
		defer text.WriteString(")")
		for _, part := range Parts(typ) {
			write(part)
		}
		named, ok := typ.(*types.Named)
		if !ok || !IsUsers(named) {
			return
		}
		// Instances of a generic type are not unique objects, so they are recognised by how they print.
		key := fmt.Sprintf("%p %s", named.Obj(), named)
		if index, again := seen[key]; again {
			fmt.Fprint(&text, index)
			return
		}
		seen[key] = len(seen)
		write(named.Underlying())
		if withMethods {
			byName := func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }
			for _, method := range slices.SortedFunc(named.Methods(), byName) {
				_, onPointer := types.Unalias(method.Signature().Recv().Type()).(*types.Pointer)
				fmt.Fprint(&text, method.Name(), onPointer)
				write(method.Type())
			}
		}
	}
	write(typ)
	return text.String()
}

// label describes a type apart from its parts.
func label(typ types.Type) string {
	switch typ := typ.(type) {
	case *types.Basic:
		return fmt.Sprint("basic", typ.Kind())
	case *types.Named:
		if IsUsers(typ) && IsLocal(typ) {
			return fmt.Sprintf("local%p at %d", typ.Obj(), typ.Obj().Pos()) // an address alone may be used again
		}
		return fmt.Sprint(typ.Obj().Pkg(), typ.Obj().Name())
	case *types.Array:
		return fmt.Sprint("array", typ.Len())
	case *types.Chan:
		return fmt.Sprint("chan", typ.Dir())
	case *types.Signature:
		return fmt.Sprint("func", typ.Params().Len(), typ.Variadic())
	case *types.Struct:
		text := "struct"
		for i := range typ.NumFields() {
			text += fmt.Sprintf(" %s %t %q", typ.Field(i).Id(), typ.Field(i).Embedded(), typ.Tag(i))
		}
		return text
	case *types.Interface:
		text := "interface"
		for method := range typ.Methods() {
			text += " " + method.Id()
		}
		return text
	}
	return fmt.Sprintf("%T", typ)
}

// Parts lists the types from which a type is written: its key and element, fields, parameters and results, methods
// (of an interface) or type arguments.
func Parts(typ types.Type) []types.Type {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		return slices.Collect(typ.TypeArgs().Types())
	case *types.Map:
		return []types.Type{typ.Key(), typ.Elem()}
	case interface{ Elem() types.Type }:
		return []types.Type{typ.Elem()}
	case *types.Signature:
		return append(Parts(typ.Params()), Parts(typ.Results())...)
	case *types.Tuple:
		return typesOf(typ.Variables())
	case *types.Struct:
		return typesOf(typ.Fields())
	case *types.Interface:
		return typesOf(typ.Methods())
	}
	return nil
}

func typesOf[Object types.Object](objects iter.Seq[Object]) (found []types.Type) {
	for object := range objects {
		found = append(found, object.Type())
	}
	return found
}

// Mentioned lists the named types that appear when a type is written out.
func Mentioned(typ types.Type) (found []*types.Named) {
	if named, ok := types.Unalias(typ).(*types.Named); ok {
		found = append(found, named)
	}
	for _, part := range Parts(typ) {
		found = append(found, Mentioned(part)...)
	}
	return found
}

// IsUsers reports whether a cell or a library declared the type.
func IsUsers(named *types.Named) bool { return IsUsersPackage(named.Obj().Pkg()) }

// IsUsersPackage reports whether a package, which may be nil, is that of the cells or a library.
func IsUsersPackage(pkg *types.Package) bool {
	return pkg != nil && pkg.Path() == Main || IsLibrary(pkg)
}

// IsLibrary reports whether a package, which may be nil, was imported as source.
func IsLibrary(pkg *types.Package) bool { return pkg != nil && IsLibraryPath(pkg.Path()) }

// IsLibraryPath is IsLibrary for a package's path.
func IsLibraryPath(path string) bool { return strings.HasPrefix(path, ".") }

// IsLocal reports whether a type is declared inside a function.
func IsLocal(named *types.Named) bool {
	scope := named.Obj().Parent()
	return scope == nil || scope.Parent() != types.Universe
}
