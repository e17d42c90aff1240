package cell

import (
	"cmp"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// This file spells types as a cell would. A package may export under an alias a type from one that cells cannot import.

// qualifier names packages as a cell does.
func (s *Session) qualifier(pkg *types.Package) string {
	if pkg == s.scope.Package() {
		return ""
	}
	return pkg.Name()
}

func (s *Session) canName(pkg *types.Package) bool {
	return pkg == nil || pkg == s.scope.Package() || slices.Contains(s.scope.Importer.Paths(pkg.Name()), pkg.Path())
}

func (s *Session) typeText(typ types.Type) string {
	return s.asInCells(types.TypeString(typ, s.qualifier), "")
}

// functionText gives a method that a wrapper gets from what it wraps to the wrapper.
func (s *Session) functionText(function *types.Func) string {
	s.findAliases()
	text := types.ObjectString(function, s.qualifier)
	if function.Signature().Recv() == nil {
		return text
	}
	receiver := qualifiedName.FindString(text)
	return strings.Replace(text, receiver, cmp.Or(s.aliases[asReceiver+receiver], receiver), 1)
}

// asReceiver marks a type that has its wrapper's name only as the receiver of a method, since the two are not the same.
const asReceiver = "receiver "

var qualifiedName = regexp.MustCompile(`\b[a-z]\w*\.[A-Z]\w*`)

// asInCells renames the types in a text, but nothing that the user's own source says. The caller holds the mutex.
func (s *Session) asInCells(text, source string) string {
	return qualifiedName.ReplaceAllStringFunc(text, func(name string) string {
		if strings.Contains(source, name) {
			return name
		}
		s.findAliases()
		return cmp.Or(s.aliases[name], name)
	})
}

func (s *Session) findAliases() {
	if s.aliases != nil {
		return
	}
	s.aliases = map[string]string{}
	for _, bound := range slices.Backward(s.options.Packages) { // so that the first package's names win
		pkg, err := s.scope.Importer.Import(bound.Path)
		if err != nil {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			object, isType := pkg.Scope().Lookup(name).(*types.TypeName)
			if !isType || !object.Exported() {
				continue
			}
			for alias, ok := object.Type().(*types.Alias); ok; alias, ok = alias.Rhs().(*types.Alias) {
				s.noteAlias("", alias.Rhs(), object)
			}
			if inner := wrapped(object.Type()); inner != nil {
				s.noteAlias(asReceiver, inner, object)
			}
		}
	}
}

func (s *Session) noteAlias(prefix string, hidden types.Type, name *types.TypeName) {
	if target, ok := hidden.(interface{ Obj() *types.TypeName }); ok && !s.canName(target.Obj().Pkg()) {
		s.aliases[prefix+types.TypeString(hidden, s.qualifier)] = name.Pkg().Name() + "." + name.Name()
	}
}

// wrapped returns the struct type that a type consists of by embedding a pointer to it, or nil.
func wrapped(typ types.Type) *types.Named {
	structure, ok := typ.Underlying().(*types.Struct)
	if !ok || structure.NumFields() != 1 || !structure.Field(0).Embedded() {
		return nil
	}
	if pointer, ok := structure.Field(0).Type().(*types.Pointer); ok {
		if _, isStruct := pointer.Elem().Underlying().(*types.Struct); isStruct {
			named, _ := types.Unalias(pointer.Elem()).(*types.Named)
			return named
		}
	}
	return nil
}
