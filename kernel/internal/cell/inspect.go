package cell

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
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

// functionHelp is shown in place of a function, whose address tells nothing.
type functionHelp string

func (h functionHelp) String() string { return string(h) }

// explained returns the value of a cell's last expression or, if that is a function's name, its help.
func (s *Session) explained(value any, source string) any {
	function := reflect.ValueOf(value)
	if function.Kind() != reflect.Func || function.IsNil() || function.NumMethod() > 0 {
		return value
	}
	tokens := syntax.Tokens(source, nil)
	tokens = slices.DeleteFunc(tokens, func(t syntax.Token) bool { return t.Kind == token.SEMICOLON })
	last := tokens[len(tokens)-1]
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if last.Kind == token.IDENT {
		if text := s.describeName(source, last.Start, last.End); text != "" {
			return functionHelp(text)
		}
	}
	return value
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

	sections := []string{s.asInCells(s.declaration(object), "")}
	// The cell under the cursor may well be the one that defined the variable.
	if live, ok := s.scope.Objects[name.Name].(*types.Var); ok && s.running == 0 && s.isTopLevel(object) {
		sections[0] += " = " + summarize(s.compiler.Variable(live), 0)
	}
	sections = append(sections, s.asInCells(s.doc(object, found), ""))
	if _, isType := object.(*types.TypeName); isType {
		sections = append(sections, s.asInCells(s.methodList(object.Type()), ""))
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
	switch object := object.(type) {
	case *types.Const:
		return types.ObjectString(object, s.qualifier) + " = " + object.Val().String()
	case *types.Func:
		return s.functionText(object)
	case *types.TypeName:
		heading := "type " + s.typeText(object.Type())
		switch body := object.Type().Underlying().(type) {
		case *types.Struct:
			return strings.Replace(heading+" struct {\n"+s.fieldList(body)+"}", "{\n}", "{ ... }", 1)
		case *types.Interface:
			if body.NumMethods() == 1 && !s.isVisible(body.Method(0)) { // it only marks the types that fit
				return heading + " interface { ... }"
			}
		}
		if heading == "type "+s.typeText(types.Unalias(object.Type())) && object.IsAlias() { // it has no other name here
			return heading + " " + s.typeText(object.Type().Underlying())
		}
	}
	return types.ObjectString(object, s.qualifier)
}

// fieldList has the comments that fit on a line, and gives a wrapper the fields of what it wraps.
func (s *Session) fieldList(structure *types.Struct) (text string) {
	if inner := wrapped(structure); inner != nil && !s.canName(inner.Obj().Pkg()) {
		structure = inner.Underlying().(*types.Struct)
	}
	for field := range structure.Fields() {
		if !s.isVisible(field) {
			continue
		}
		text += indent + field.Name() + " " + s.typeText(field.Type())
		if doc := strings.TrimSpace(s.doc(field, probe{})); doc != "" && !strings.Contains(doc, "\n") {
			text += " // " + doc
		}
		text += "\n"
	}
	return text
}

func (s *Session) methodList(typ types.Type) string {
	var lines []string
	for _, selection := range typeutil.IntuitiveMethodSet(types.Unalias(typ), nil) {
		if method := selection.Obj().(*types.Func); !types.IsInterface(typ) && s.isVisible(method) {
			lines = append(lines, s.functionText(method))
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
