package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
)

// body is a cell's statements as a function. Their top-level variables are checked as local ones, which gives them
// Go's order and scoping; afterwards each use is pointed at a global, which gets the value as soon as it is defined.
type body struct {
	function *ast.FuncDecl
	block    *ast.BlockStmt
	// defined is the variables that the statements define, in order. carried is the earlier ones with the same names,
	// which the statements can read until then, as in `x := x + 1`.
	defined, carried []*local
	reached          *types.Var
	lastCall         *ast.ExprStmt
	// hoisted is the variables that became declarations. They count as defined once all of them are, and init has run.
	hoisted []*ast.Ident
}

// local is a top-level variable of the body.
type local struct {
	name   *ast.Ident
	value  *ast.Ident // the only use that reads the local itself
	end    token.Pos  // of the statement that defines it
	global *types.Var
}

// hoistVariables makes declarations of a cell's variables if it has no other statement, so that they are initialised
// in the order of their dependencies, as in a program. A single declaration has no order to settle.
func (a *attempt) hoistVariables() {
	var hoisted []ast.Decl
	count := 0
	for _, statement := range a.cell.Statements {
		declaration, ok := statement.(*ast.DeclStmt)
		if !ok || slices.ContainsFunc(variableSpecs(statement), mentionsItself) {
			return
		}
		hoisted, count = append(hoisted, declaration.Decl), count+len(variableSpecs(statement))
	}
	isInit := func(node ast.Decl) bool { return slices.Contains(declaredNames(node), "init") }
	if count > 1 || slices.ContainsFunc(a.cell.Declarations, isInit) {
		a.cell.Declarations, a.cell.Statements = append(a.cell.Declarations, hoisted...), nil
		for _, node := range hoisted {
			a.body.hoisted = append(a.body.hoisted, declaredIdentifiers(node)...)
		}
		a.body.hoisted = slices.DeleteFunc(a.body.hoisted, func(name *ast.Ident) bool { return name.Name == "_" })
	}
}

func variableSpecs(statement ast.Stmt) (specs []*ast.ValueSpec) {
	if declaration, ok := statement.(*ast.DeclStmt); ok {
		if group, ok := declaration.Decl.(*ast.GenDecl); ok && group.Tok == token.VAR {
			for _, spec := range group.Specs {
				specs = append(specs, spec.(*ast.ValueSpec))
			}
		}
	}
	return specs
}

func mentionsItself(spec *ast.ValueSpec) (found bool) {
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			ast.Inspect(node.X, visit)
			return false
		case *ast.KeyValueExpr:
			ast.Inspect(node.Value, visit)
			return false
		case *ast.FuncLit:
			return false
		case *ast.Ident:
			found = found || slices.ContainsFunc(spec.Names, func(name *ast.Ident) bool { return name.Name == node.Name })
		}
		return true
	}
	for _, value := range spec.Values {
		ast.Inspect(value, visit)
	}
	return found
}

func (a *attempt) layOutBody() {
	b := &a.body
	b.reached = types.NewVar(token.NoPos, a.pkg, "·reached", types.Typ[types.Int])
	a.hidden = append(a.hidden, b.reached, a.Show)
	a.markLastExpression()

	b.block = &ast.BlockStmt{}
	if b.hoisted != nil {
		b.block.List = []ast.Stmt{b.reach(len(b.hoisted))}
	}
	block, inBlock := b.block, map[string]bool{}
	isOld := func(name *ast.Ident) bool { return inBlock[name.Name] }
	define := func(statement ast.Stmt, names []*ast.Ident, again bool) {
		if again { // Go would refuse to declare these names twice in one block
			inner := &ast.BlockStmt{}
			block.List, block, inBlock = append(block.List, inner), inner, map[string]bool{}
		}
		block.List = append(block.List, statement)
		for _, name := range names {
			if name.Name != "_" && !isOld(name) {
				inBlock[name.Name] = true
				b.defined = append(b.defined, &local{name: name, value: ast.NewIdent(name.Name), end: statement.End()})
				block.List = append(block.List, assign(ast.NewIdent(name.Name), b.defined[len(b.defined)-1].value), b.reach(len(b.defined)))
			}
		}
	}
	for _, statement := range a.cell.Statements {
		specs := variableSpecs(statement)
		for _, spec := range specs {
			single := &ast.DeclStmt{Decl: &ast.GenDecl{TokPos: spec.Pos(), Tok: token.VAR, Specs: []ast.Spec{spec}}}
			define(single, spec.Names, slices.ContainsFunc(spec.Names, isOld))
		}
		if specs == nil {
			names := shortNames(statement)
			define(statement, names, names != nil && !slices.ContainsFunc(names, func(name *ast.Ident) bool { return !isOld(name) }))
		}
	}
}

func (b *body) reach(count int) ast.Stmt {
	return assign(ast.NewIdent(b.reached.Name()), &ast.BasicLit{Kind: token.INT, Value: strconv.Itoa(count)})
}

// definedVariables lists the cell's own variables in the order that reached counts them.
func (a *attempt) definedVariables() (variables []*types.Var) {
	for _, name := range a.body.hoisted {
		variables = append(variables, a.info.Defs[name].(*types.Var))
	}
	for _, defined := range a.body.defined {
		variables = append(variables, defined.global)
	}
	return variables
}

// shortNames returns the names, other than _, on the left of a := statement.
func shortNames(statement ast.Stmt) (names []*ast.Ident) {
	if assignment, ok := statement.(*ast.AssignStmt); ok && assignment.Tok == token.DEFINE {
		for _, target := range assignment.Lhs {
			if name, ok := target.(*ast.Ident); ok && name.Name != "_" {
				names = append(names, name)
			}
		}
	}
	return names
}

func (a *attempt) bodyFile() *ast.File {
	b := &a.body
	b.function = function(BodyName)
	isNew := map[string]bool{} // names that stay free for packages until their statement
	for _, defined := range b.defined {
		name := defined.name.Name
		old, wasVariable := a.Objects[name].(*types.Var)
		isNew[name] = !wasVariable
		if wasVariable && !slices.ContainsFunc(b.carried, func(other *local) bool { return other.global == old }) {
			carried := &local{name: ast.NewIdent(name), value: ast.NewIdent(name), global: old}
			b.carried = append(b.carried, carried)
			b.function.Body.List = append(b.function.Body.List,
				&ast.DeclStmt{Decl: variableDeclaration(carried.name, a.carriedType(old, carried.name))}, assign(ast.NewIdent("_"), carried.value))
		}
	}
	b.function.Body.List = append(b.function.Body.List, b.block)
	taken := map[string]bool{}
	for name := range a.declared {
		taken[name] = !isNew[name]
	}
	return a.file([]ast.Decl{b.function}, a.cellImports(taken))
}

// publishVariables gives each variable of the body a global, and the last of each name a place in the package.
func (a *attempt) publishVariables() {
	for _, defined := range slices.Backward(a.body.defined) {
		if object := a.info.Defs[defined.name]; object != nil && defined.global == nil {
			defined.global = types.NewVar(object.Pos(), a.pkg, object.Name(), object.Type())
			a.pkg.Scope().Insert(defined.global)
		}
	}
}

func (a *attempt) finishBody(unit *Unit) {
	b := &a.body
	unit.Reached, unit.Variables = b.reached, []Variable{{Var: b.reached}}
	latest := map[string]types.Object{}
	globals, reads := map[types.Object]*types.Var{}, map[*ast.Ident]bool{}
	for _, carried := range b.carried {
		if old, typ := carried.global, a.info.Defs[carried.name].Type(); !types.Identical(old.Type(), typ) {
			carried.global = types.NewVar(old.Pos(), a.pkg, old.Name(), typ)
			unit.Variables = append(unit.Variables, Variable{Var: carried.global, Replaces: old})
		}
		latest[carried.name.Name], globals[a.info.Defs[carried.name]] = carried.global, carried.global
	}
	for _, defined := range b.defined {
		unit.Variables = append(unit.Variables, Variable{Var: defined.global, Replaces: sameLayout(defined.global, latest[defined.name.Name])})
		latest[defined.name.Name], globals[a.info.Defs[defined.name]], reads[defined.value] = defined.global, defined.global, true
	}
	b.function.Body = b.block
	for node := range ast.Preorder(b.block) {
		if name, ok := node.(*ast.Ident); ok && !reads[name] && globals[a.info.Uses[name]] != nil {
			a.info.Uses[name] = globals[a.info.Uses[name]]
		}
	}
	unit.Declarations = []ast.Decl{b.function}
	unit.Entries = []*types.Func{a.info.Defs[b.function.Name].(*types.Func)}
}
