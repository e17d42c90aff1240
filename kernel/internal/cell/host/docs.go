package host

import (
	"go/ast"
	"go/types"
)

// DocComments returns the comments of a declaration, under the keys that DocKey gives.
func DocComments(declaration ast.Decl) map[string]string {
	docs := map[string]string{}
	add := func(key string, comments ...*ast.CommentGroup) {
		for _, comment := range comments {
			if comment != nil && docs[key] == "" {
				docs[key] = comment.Text()
			}
		}
	}
	switch declaration := declaration.(type) {
	case *ast.FuncDecl:
		add(DeclaredName(declaration), declaration.Doc)
	case *ast.GenDecl:
		for _, spec := range declaration.Specs {
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					add(name.Name, spec.Doc, spec.Comment, declaration.Doc)
				}
			case *ast.TypeSpec:
				add(spec.Name.Name, spec.Doc, declaration.Doc, spec.Comment)
				for _, field := range members(spec.Type) {
					for _, name := range field.Names {
						add(spec.Name.Name+"."+name.Name, field.Doc, field.Comment)
					}
				}
			}
		}
	}
	return docs
}

func members(typ ast.Expr) []*ast.Field {
	switch typ := typ.(type) {
	case *ast.StructType:
		return typ.Fields.List
	case *ast.InterfaceType:
		return typ.Methods.List
	}
	return nil
}

// DeclaredName returns "Name" for a function and "Type.Name" for a method.
func DeclaredName(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return function.Name.Name
	}
	return BaseName(function.Recv) + "." + function.Name.Name
}

// BaseName returns the name of the type in a receiver or a type expression, without pointers and type arguments.
func BaseName(typ ast.Node) string {
	if receivers, ok := typ.(*ast.FieldList); ok && len(receivers.List) > 0 {
		typ = receivers.List[0].Type
	}
	for node := range ast.Preorder(typ) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

// DocKey names an object among the doc comments of the package whose scope is given.
func DocKey(scope *types.Scope, object types.Object) string {
	switch member := object.(type) {
	case *types.Func:
		if member.Signature().Recv() == nil {
			return member.Name()
		}
		receiver := member.Signature().Recv().Type()
		if pointer, ok := receiver.(*types.Pointer); ok {
			receiver = pointer.Elem()
		}
		if named, ok := types.Unalias(receiver).(*types.Named); ok {
			return named.Obj().Name() + "." + member.Name()
		}
		return "." + member.Name()
	case *types.Var:
		if member.IsField() {
			return fieldOwner(scope, member.Origin()) + "." + member.Name()
		}
	}
	return object.Name()
}

func fieldOwner(scope *types.Scope, field *types.Var) string {
	for _, name := range scope.Names() {
		owner, isType := scope.Lookup(name).(*types.TypeName)
		if !isType || owner.IsAlias() {
			continue
		}
		if structure, ok := owner.Type().Underlying().(*types.Struct); ok {
			for candidate := range structure.Fields() {
				if candidate == field {
					return name
				}
			}
		}
	}
	return ""
}
