package check

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// retyped is an earlier variable whose type is declared again. It keeps its value and gets the new type, if the two
// have the same layout.
type retyped struct {
	old  *types.Var
	name *ast.Ident
}

// retypedDeclarations declares the retyped variables that the cell does not define itself.
func (a *attempt) retypedDeclarations() (declarations []ast.Decl) {
	for _, variable := range a.retyped {
		if !a.declared[variable.old.Name()] {
			declarations = append(declarations, variableDeclaration(variable.name, a.spell(variable.old.Type())))
		}
	}
	return declarations
}

// carriedType spells the type of an earlier variable that the body declares under a name.
func (a *attempt) carriedType(old *types.Var, name *ast.Ident) ast.Expr {
	i := slices.IndexFunc(a.retyped, func(variable retyped) bool { return variable.old == old })
	if i < 0 {
		return a.alias(old.Type())
	}
	a.retyped[i].name = name
	return a.spell(old.Type())
}

func (a *attempt) alias(typ types.Type) ast.Expr {
	return a.hide(types.NewTypeName(token.NoPos, a.pkg, fmt.Sprint("·type", len(a.hidden)), typ))
}

// spell writes a type as syntax in which changed types appear by name, and so take their new meaning.
func (a *attempt) spell(typ types.Type) ast.Expr {
	if !a.mentionsChanged(typ) {
		return a.alias(typ)
	}
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		name := ast.Expr(ast.NewIdent(typ.Obj().Name()))
		if !a.isChanged(typ) {
			name = a.alias(typ.Origin())
		} else if typeid.IsLibrary(typ.Obj().Pkg()) {
			name = a.spellSuccessor(typ)
		}
		if typ.TypeArgs().Len() == 0 {
			return name
		}
		instance := &ast.IndexListExpr{X: name}
		for argument := range typ.TypeArgs().Types() {
			instance.Indices = append(instance.Indices, a.spell(argument))
		}
		return instance
	case *types.Pointer:
		return &ast.StarExpr{X: a.spell(typ.Elem())}
	case *types.Slice:
		return &ast.ArrayType{Elt: a.spell(typ.Elem())}
	case *types.Array:
		return &ast.ArrayType{Len: &ast.BasicLit{Kind: token.INT, Value: fmt.Sprint(typ.Len())}, Elt: a.spell(typ.Elem())}
	case *types.Map:
		return &ast.MapType{Key: a.spell(typ.Key()), Value: a.spell(typ.Elem())}
	case *types.Chan:
		direction := map[types.ChanDir]ast.ChanDir{types.SendRecv: ast.SEND | ast.RECV, types.SendOnly: ast.SEND, types.RecvOnly: ast.RECV}
		return &ast.ChanType{Dir: direction[typ.Dir()], Value: a.spell(typ.Elem())}
	case *types.Signature:
		function := &ast.FuncType{Params: a.spellTuple(typ.Params()), Results: a.spellTuple(typ.Results())}
		if last := typ.Params().Len() - 1; typ.Variadic() {
			function.Params.List[last].Type = &ast.Ellipsis{Elt: a.spell(typ.Params().At(last).Type().(*types.Slice).Elem())}
		}
		return function
	case *types.Struct:
		fields := &ast.FieldList{}
		for i := range typ.NumFields() {
			field := &ast.Field{Type: a.spell(typ.Field(i).Type()), Tag: &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(typ.Tag(i))}}
			if !typ.Field(i).Embedded() {
				field.Names = []*ast.Ident{ast.NewIdent(typ.Field(i).Name())}
			}
			fields.List = append(fields.List, field)
		}
		return &ast.StructType{Fields: fields}
	}
	return a.alias(typ) // an interface literal keeps its earlier methods
}

func (a *attempt) spellTuple(tuple *types.Tuple) *ast.FieldList {
	list := &ast.FieldList{}
	for variable := range tuple.Variables() {
		list.List = append(list.List, &ast.Field{Type: a.spell(variable.Type())})
	}
	return list
}
