package cell

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// Inspect describes the name at a byte offset or, failing that, the function whose arguments are being typed there.
// It runs no code of the cells.
func (s *Session) Inspect(source string, cursor int) (text string, found bool) {
	cursor = min(max(cursor, 0), len(source))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	cursors := []int{cursor}
	tokens := syntax.Tokens(source[:cursor], nil)
	for _, i := range openBrackets(tokens) {
		if i > 0 && tokens[i-1].Kind == token.IDENT {
			cursors = append(cursors, tokens[i-1].End)
		}
	}
	if trimmed := strings.TrimRight(source[:cursor], " \t\r\n"); len(trimmed) < cursor {
		cursors = append(cursors, len(trimmed))
	}
	for _, cursor := range cursors {
		if start, end := wordAround(source, cursor); token.IsIdentifier(source[start:end]) {
			if text := s.describeName(source, start, end); text != "" {
				return text, true
			}
		}
	}
	return "", false
}

func (s *Session) describeName(source string, start, end int) string {
	found := s.probe(source, start, end)
	if len(found.path) == 0 {
		return ""
	}
	name := found.path[0].(*ast.Ident)
	object := found.Uses[name]
	if object == nil {
		object = found.Defs[name]
	}
	if object == nil && len(found.path) > 1 {
		object = s.memberOfType(found, name)
	}
	if imported, ok := object.(*types.PkgName); ok {
		return s.describePackage(imported.Imported().Path())
	}
	if object == nil {
		if paths := s.scope.Importer.Paths(name.Name); paths != nil {
			return s.describePackage(paths[0])
		}
		return ""
	}

	sections := []string{s.declaration(object)}
	// The cell under the cursor may well be the one that defined the variable.
	if live, ok := s.scope.Objects[name.Name].(*types.Var); ok && s.running == 0 && s.isTopLevel(object) {
		sections[0] += " = " + summarize(s.compiler.Variable(live), 0)
	}
	sections = append(sections, s.doc(object, found))
	if _, isType := object.(*types.TypeName); isType {
		sections = append(sections, s.methodList(object.Type()))
	}
	return paragraphs(sections...)
}

// memberOfType finds what T.name means to a reader where it is no expression: a field, or a method of *T.
func (s *Session) memberOfType(found probe, name *ast.Ident) types.Object {
	selector, ok := found.path[1].(*ast.SelectorExpr)
	if !ok || selector.Sel != name {
		return nil
	}
	owner, _ := selector.X.(*ast.Ident)
	if qualified, ok := selector.X.(*ast.SelectorExpr); ok {
		owner = qualified.Sel
	}
	typeName, ok := found.Uses[owner].(*types.TypeName)
	if !ok {
		return nil
	}
	member, _, _ := types.LookupFieldOrMethod(typeName.Type(), true, s.scope.Package(), name.Name)
	return member
}

func (s *Session) isTopLevel(object types.Object) bool {
	top := s.scope.Package().Scope().Lookup(object.Name())
	return top != nil && top.Pos() == object.Pos() && object.Pkg() == s.scope.Package() &&
		types.TypeString(object.Type(), nil) == types.TypeString(s.scope.Objects[object.Name()].Type(), nil)
}

func paragraphs(sections ...string) string {
	for i, section := range sections {
		sections[i] = strings.TrimSpace(section)
	}
	return strings.Join(slices.DeleteFunc(sections, func(section string) bool { return section == "" }), "\n\n")
}

func (s *Session) describePackage(path string) string {
	return paragraphs(fmt.Sprintf("import %q", path), s.scope.Importer.Doc(path, ""))
}

// declaration writes an object as Go would declare it, without the fields that the cell cannot see.
func (s *Session) declaration(object types.Object) string {
	_, isType := object.(*types.TypeName)
	structure, isStruct := object.Type().Underlying().(*types.Struct)
	if !isType || !isStruct {
		text := types.ObjectString(object, s.qualifier)
		if constant, ok := object.(*types.Const); ok {
			text += " = " + constant.Val().String()
		}
		return text
	}
	text := "type " + types.TypeString(object.Type(), s.qualifier) + " struct {\n"
	for field := range structure.Fields() {
		if s.isVisible(field) {
			text += fmt.Sprintf("%s%s %s\n", indent, field.Name(), types.TypeString(field.Type(), s.qualifier))
		}
	}
	return strings.Replace(text+"}", "{\n}", "{ ... }", 1)
}

func (s *Session) methodList(typ types.Type) string {
	var lines []string
	for _, selection := range typeutil.IntuitiveMethodSet(typ, nil) {
		if method := selection.Obj(); !types.IsInterface(typ) && s.isVisible(method) {
			lines = append(lines, types.ObjectString(method, s.qualifier))
		}
	}
	return strings.Join(lines, "\n")
}

func (s *Session) doc(object types.Object, found probe) string {
	switch {
	case object.Pkg() == nil:
		return s.scope.Importer.Doc("builtin", object.Name())
	case object.Pkg() != s.scope.Package():
		own := s.scope.Importer.Doc(object.Pkg().Path(), host.DocKey(object.Pkg().Scope(), object))
		if alias, ok := object.Type().(*types.Alias); ok && own == "" && alias.Obj() == object {
			if named, ok := types.Unalias(alias).(*types.Named); ok {
				return s.doc(named.Obj(), found)
			}
		}
		return own
	case object.Parent() != nil && object.Parent().Parent() != types.Universe: // a local name
		return ""
	}
	owners := s.scope.Package().Scope() // it has only the names that the probe needed
	for _, candidate := range s.scope.Objects {
		owners.Insert(candidate)
	}
	key := host.DocKey(owners, object)
	return cmp.Or(found.docs[key], s.scope.Docs[key])
}
