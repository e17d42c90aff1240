package check

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// introspective lists what would describe the interpreter, where a compiled program describes itself.
var introspective = []string{
	"runtime.Caller", "runtime.Callers", "runtime.FuncForPC", "runtime.Stack", "runtime/debug.Stack",
	"runtime/debug.PrintStack", "log.Lshortfile", "log.Llongfile",
}

func introspectionWarnings(info *types.Info, files ...*ast.File) (warnings syntax.Errors) {
	for _, file := range files {
		for node := range ast.Preorder(file) {
			name, _ := node.(*ast.Ident)
			if object := info.Uses[name]; object != nil && object.Pkg() != nil && object.Parent() != nil {
				if full := object.Pkg().Path() + "." + object.Name(); slices.Contains(introspective, full) {
					warnings = append(warnings, syntax.Error{Position: name.Pos(), Message: full + " sees the interpreter's functions and lines, not the cell's"})
				}
			}
		}
	}
	return warnings
}

// earlyUseWarnings finds the functions that meet a variable before the cell has defined it anew, as in `xs := floats()`.
// If its type changes they are compiled for the new one, and cannot see the value that the statements still see.
func (a *attempt) earlyUseWarnings() (warnings syntax.Errors) {
	seen := map[string]bool{}
	for _, defined := range a.body.defined {
		name := defined.name.Name
		old, wasVariable := a.Objects[name].(*types.Var)
		if wasVariable && !seen[name] && sameLayout(defined.global, old) == nil {
			if function := a.firstUser(name, defined.end); function != nil {
				message := fmt.Sprintf("%s does not see the earlier %s here, but a zero value of its new type: give the new variable another name", function.Name, name)
				warnings = append(warnings, syntax.Error{Position: function.Pos(), Message: message})
			}
		}
		seen[name] = true
	}
	return warnings
}

// firstUser returns the first function, among those that the statements name before a position, that leads to code
// of this attempt which uses a variable.
func (a *attempt) firstUser(variable string, before token.Pos) *ast.Ident {
	checked, visited := map[string]ast.Decl{}, map[string]bool{}
	for _, file := range a.files[2:] {
		for _, node := range file.Decls {
			if function, ok := node.(*ast.FuncDecl); ok {
				checked[host.DeclaredName(function)] = node
			}
		}
	}
	var leadsToUse func(function string) bool
	leadsToUse = func(function string) bool {
		if visited[function] {
			return false
		}
		visited[function] = true
		var uses map[string]bool
		if node := checked[function]; node != nil {
			if uses = a.uses(node, a.pkg.Scope()); uses[variable] {
				return true
			}
		} else if _, isFunction := a.Objects[function].(*types.Func); isFunction {
			for d := range a.declarations.byOwner[function] {
				uses = d.uses
			}
		}
		return slices.ContainsFunc(slices.Collect(maps.Keys(uses)), leadsToUse)
	}
	for node := range ast.Preorder(a.body.block) {
		if name, ok := node.(*ast.Ident); ok && name.Pos() < before {
			if function, ok := a.info.Uses[name].(*types.Func); ok && function.Pkg() == a.pkg && leadsToUse(host.DocKey(nil, function)) {
				return name
			}
		}
	}
	return nil
}

// closureUse is a top-level name used by a function literal that was assigned to a variable. Being a value, such a
// function cannot be compiled again when the name changes its meaning.
type closureUse struct {
	holder  string
	key     string // the name, or the path of its library
	name    *ast.Ident
	meaning string
}

// closureUses is those of a session.
type closureUses struct{ byHolder, byName index[closureUse] }

// closureChanges is the uses that a cell ends, and those that it starts.
type closureChanges struct{ ended, started []closureUse }

func (uses closureUses) apply(changes closureChanges) {
	for _, use := range changes.ended {
		uses.byHolder.remove(use.holder, use)
		uses.byName.remove(use.key, use)
	}
	for _, use := range changes.started {
		uses.byHolder.add(use.holder, use)
		uses.byName.add(use.key, use)
	}
}

// meaning is equal for two objects if code compiled for the first works on the second.
func (a *attempt) meaning(object types.Object) string {
	if object == nil {
		return ""
	}
	meaning := fmt.Sprintf("%T %s", object, typeid.Layout(object.Type()))
	if constant, ok := object.(*types.Const); ok {
		return meaning + constant.Val().ExactString()
	}
	if function, ok := object.(*types.Func); ok && host.IsGeneric(function) {
		return meaning + a.Files.Locate(function.Pos()).Text // its instances were compiled into the literal
	}
	return meaning
}

// closureWarnings also sets the attempt's closureChanges.
func (a *attempt) closureWarnings() (warnings syntax.Errors) {
	for name := range a.declared {
		a.closures.ended = slices.AppendSeq(a.closures.ended, maps.Keys(a.closureUses.byHolder[name]))
	}
	for key := range a.changed {
		for use := range a.closureUses.byName[key] {
			if name := use.name.Name; use.meaning != a.meaning(a.successor(key, name)) && !a.declared[use.holder] {
				message := fmt.Sprintf("this function literal keeps the earlier %s until its cell is run again", name)
				warnings = append(warnings, syntax.Error{Position: use.name.Pos(), Message: message})
				a.closures.ended = append(a.closures.ended, use)
			}
		}
	}
	slices.SortFunc(warnings, func(x, y syntax.Error) int { return int(x.Position - y.Position) })
	for _, statement := range a.cell.Statements {
		if assignment, ok := statement.(*ast.AssignStmt); ok {
			a.noteClosures(assignment)
		}
		for _, spec := range variableSpecs(statement) {
			a.noteClosures(spec)
		}
	}
	for _, declaration := range a.cell.Declarations {
		for _, spec := range variableSpecs(&ast.DeclStmt{Decl: declaration}) {
			a.noteClosures(spec)
		}
	}
	return warnings
}

// noteClosures takes the first name in an assignment as the holder of its function literals.
func (a *attempt) noteClosures(assignment ast.Node) {
	holder, seen := "", map[types.Object]bool{}
	ast.PreorderStack(assignment, nil, func(node ast.Node, stack []ast.Node) bool {
		name, ok := node.(*ast.Ident)
		if !ok {
			return true
		}
		if holder == "" {
			holder = name.Name
		}
		inLiteral := slices.ContainsFunc(stack, func(outer ast.Node) bool { _, is := outer.(*ast.FuncLit); return is })
		if object := a.info.Uses[name]; inLiteral && !seen[object] && object != nil && a.isTopLevel(object) {
			seen[object] = true
			use := closureUse{holder, changeKey(object), name, a.meaning(object)}
			a.closures.started = append(a.closures.started, use)
		}
		return true
	})
}

func (a *attempt) isTopLevel(object types.Object) bool {
	if typeid.IsLibrary(object.Pkg()) {
		return object.Parent() == object.Pkg().Scope()
	}
	variable, ok := object.(*types.Var)
	return object.Pkg() == a.pkg && (object.Parent() == a.pkg.Scope() || ok && variable.Kind() == types.PackageVar)
}
