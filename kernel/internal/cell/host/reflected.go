package host

import (
	"go/types"
	"maps"
	"reflect"
	"slices"
)

// RuntimeType finds the compiled form of a named type. It is nil for a generic instance that the binary lacks.
func (m *Importer) RuntimeType(named *types.Named) reflect.Type {
	if named.Obj().Pkg() == nil {
		return reflect.TypeFor[error]()
	}
	if symbol, ok := m.Symbol(named.Obj()); ok {
		return symbol.Type().Elem()
	}
	// Unexported types, and those of packages that cells did not import, are found through the symbols that lead to them.
	key := types.TypeString(named, nil)
	for _, path := range append([]string{named.Obj().Pkg().Path()}, slices.Sorted(maps.Keys(m.symbols))...) {
		if m.reflected[key] == nil && m.symbols[path] != nil && !m.walked[path] {
			m.walked[path] = true
			m.walkPackage(m.compiled[path])
		}
	}
	return m.reflected[key]
}

func (m *Importer) walkPackage(pkg *types.Package) {
	for name, symbol := range m.symbols[pkg.Path()] {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Func:
			m.learn(object.Type(), reflect.TypeOf(symbol))
		case *types.Var, *types.TypeName:
			m.learn(object.Type(), reflect.TypeOf(symbol).Elem())
		}
	}
}

// learn records the named types met in a walk of two forms of one type.
func (m *Importer) learn(static types.Type, compiled reflect.Type) {
	switch static := types.Unalias(static).(type) {
	case *types.Named:
		key := types.TypeString(static, nil)
		if m.reflected[key] != nil {
			return
		}
		m.reflected[key] = compiled
		m.learn(static.Underlying(), compiled)
		for method := range static.Methods() {
			if found, ok := reflect.PointerTo(compiled).MethodByName(method.Name()); ok {
				m.learnSignature(method.Signature(), found.Type, 1)
			}
		}
	case *types.Map:
		m.learn(static.Key(), compiled.Key())
		m.learn(static.Elem(), compiled.Elem())
	case interface{ Elem() types.Type }:
		m.learn(static.Elem(), compiled.Elem())
	case *types.Signature:
		m.learnSignature(static, compiled, 0)
	case *types.Struct:
		for field := range static.Fields() {
			// Unexported fields differ between systems, and a cell only ever passes through embedded ones.
			if found, ok := compiled.FieldByName(field.Name()); ok && (field.Exported() || field.Embedded()) {
				m.learn(field.Type(), found.Type)
			}
		}
	case *types.Interface:
		for method := range static.Methods() {
			if found, ok := compiled.MethodByName(method.Name()); ok {
				m.learnSignature(method.Signature(), found.Type, 0)
			}
		}
	}
}

func (m *Importer) learnSignature(static *types.Signature, compiled reflect.Type, receivers int) {
	for i := range static.Params().Len() {
		m.learn(static.Params().At(i).Type(), compiled.In(receivers+i))
	}
	for i := range static.Results().Len() {
		m.learn(static.Results().At(i).Type(), compiled.Out(i))
	}
}

// StaticType finds the checker's form of a compiled type, which must be built from the types of imported packages.
func (m *Importer) StaticType(compiled reflect.Type) (types.Type, bool) {
	if compiled.Name() != "" {
		return m.staticNamed(compiled)
	}
	switch compiled.Kind() {
	case reflect.Interface:
		return types.Universe.Lookup("any").Type(), compiled.NumMethod() == 0
	case reflect.Pointer:
		element, ok := m.StaticType(compiled.Elem())
		return types.NewPointer(element), ok
	case reflect.Slice:
		element, ok := m.StaticType(compiled.Elem())
		return types.NewSlice(element), ok
	case reflect.Map:
		key, keyOK := m.StaticType(compiled.Key())
		element, ok := m.StaticType(compiled.Elem())
		return types.NewMap(key, element), keyOK && ok
	}
	return nil, false
}

func (m *Importer) staticNamed(compiled reflect.Type) (types.Type, bool) {
	path := compiled.PkgPath()
	if path == "" {
		return types.Universe.Lookup(compiled.Name()).Type(), true
	}
	// A package that is not bound itself is described by one that exports its type under an alias.
	if _, err := m.Import(path); err != nil {
		for other, pkg := range m.packages {
			for _, symbol := range pkg.Symbols() {
				if reflect.TypeOf(symbol) == reflect.PointerTo(compiled) {
					_, _ = m.Import(other) // a failure shows as a missing type below
				}
			}
		}
	}
	if pkg := m.compiled[path]; pkg != nil {
		if object, ok := pkg.Scope().Lookup(compiled.Name()).(*types.TypeName); ok {
			return object.Type(), true
		}
	}
	return nil, false
}
