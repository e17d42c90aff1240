package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

var errorType = types.Universe.Lookup("error").Type()

// Shown selects among the values of a cell's last expression.
type Shown struct {
	// Hidden says that the cell ends with a semicolon, and shows none.
	Hidden bool
	// Skip is the number of leading values to leave out, such as the count that Println returns.
	Skip int
	// EndsInError says that the last value is a call's error, which matters only if it is not nil.
	EndsInError bool
}

// markLastExpression passes it to the show function. A call must wait until the checker knows whether it has a value.
func (a *attempt) markLastExpression() {
	if len(a.cell.Statements) == 0 {
		return
	}
	last, ok := a.cell.Statements[len(a.cell.Statements)-1].(*ast.ExprStmt)
	if !ok {
		return
	}
	if _, isCall := ast.Unparen(last.X).(*ast.CallExpr); isCall {
		a.body.lastCall = last
	} else {
		passTo(a.Show, last)
	}
}

// counting matches the functions that are called for their effect, and return a count and an error.
var counting = regexp.MustCompile(`^(F?[Pp]rint|[FS]?[Ss]can|Write|Copy)`)

func (a *attempt) showLastCall() (shown Shown) {
	shown.Hidden = a.cell.Quiet
	if a.body.lastCall == nil {
		return shown
	}
	call := ast.Unparen(a.body.lastCall.X).(*ast.CallExpr)
	results := []types.Type{a.info.TypeOf(call)}
	if tuple, ok := results[0].(*types.Tuple); ok {
		results = typeid.Parts(tuple)
	}
	callee := calleeName(call)
	if len(results) == 0 || a.info.Uses[callee] == types.Universe.Lookup("copy") {
		return shown
	}
	shown.EndsInError = types.Identical(results[len(results)-1], errorType)
	if count, ok := results[0].(*types.Basic); ok && count.Info()&types.IsInteger != 0 && len(results) == 2 &&
		shown.EndsInError && callee != nil && counting.MatchString(callee.Name) {
		shown.Skip++
	}
	a.passChecked(a.Show, a.body.lastCall)
	return shown
}

// raiseDroppedErrors makes an error end the cell when a statement drops it, and it is all that the call returns.
// This holds for methods of the notebook's own types, whose other failures end the cell too. A function that returns
// an error, such as doppler.Try, means to hand it over, and other packages behave as in Go.
func (a *attempt) raiseDroppedErrors(root ast.Node) {
	for node := range ast.Preorder(root) {
		statement, ok := node.(*ast.ExprStmt)
		if !ok {
			continue
		}
		call, ok := ast.Unparen(statement.X).(*ast.CallExpr)
		if !ok || !types.Identical(a.info.TypeOf(call), errorType) {
			continue
		}
		callee, ok := a.info.Uses[calleeName(call)].(*types.Func)
		if ok && callee.Signature().Recv() != nil && callee.Pkg() != nil && strings.HasPrefix(callee.Pkg().Path(), host.OwnModule) {
			a.passChecked(a.Raise, statement)
		}
	}
}

// calleeName returns nil if the function is not called by name.
func calleeName(call *ast.CallExpr) *ast.Ident {
	if selector, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		return selector.Sel
	}
	name, _ := ast.Unparen(call.Fun).(*ast.Ident)
	return name
}

func nativeFunction(pkg *types.Package, name string, parameter types.Type, variadic bool) *types.Func {
	parameters := types.NewTuple(types.NewParam(token.NoPos, pkg, "", parameter))
	return types.NewFunc(token.NoPos, pkg, name, types.NewSignatureType(nil, nil, nil, parameters, nil, variadic))
}

// passTo makes a statement's expression the argument of a function.
func passTo(function *types.Func, statement *ast.ExprStmt) *ast.CallExpr {
	name := &ast.Ident{Name: function.Name(), NamePos: statement.Pos()}
	call := &ast.CallExpr{Fun: name, Lparen: statement.Pos(), Args: []ast.Expr{statement.X}, Rparen: statement.End() - 1}
	statement.X = call
	return call
}

// passChecked is passTo after the check, when the new syntax needs its types recorded.
func (a *attempt) passChecked(function *types.Func, statement *ast.ExprStmt) {
	call := passTo(function, statement)
	a.info.Uses[call.Fun.(*ast.Ident)] = function
	a.info.Types[call] = types.TypeAndValue{Type: types.NewTuple()}
}
