package lower

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// buildSSA makes a program of the cell and of just those objects, from earlier cells and from packages, that it uses.
// Generic functions bring their bodies, to be instantiated; everything else is a bare declaration.
func (b *build) buildSSA() (main *ssa.Package) {
	members := &members{build: b, files: map[*types.Package]*ast.File{}, seen: map[any]bool{}}
	members.add(b.unit.Package, b.unit.Declarations...)

	b.program = ssa.NewProgram(b.unit.Positions, ssa.BareInits|ssa.InstantiateGenerics)
	var packages []*ssa.Package
	for pkg, file := range members.files {
		info := *b.unit.Info
		if pkg != b.unit.Package {
			info.InitOrder = nil
		}
		packages = append(packages, b.program.CreatePackage(pkg, []*ast.File{file}, &info, false))
	}
	for _, pkg := range packages {
		pkg.Build()
	}
	return b.program.Package(b.unit.Package)
}

// members collects the declarations of each package in the program.
type members struct {
	*build
	files map[*types.Package]*ast.File
	seen  map[any]bool
}

func (m *members) add(pkg *types.Package, declarations ...ast.Decl) {
	if m.files[pkg] == nil {
		m.files[pkg] = &ast.File{}
	}
	m.files[pkg].Decls = append(m.files[pkg].Decls, declarations...)
	var used []types.Object
	for _, declaration := range declarations {
		for node := range ast.Preorder(declaration) {
			if name, ok := node.(*ast.Ident); ok {
				m.seen[m.unit.Info.Defs[name]] = true
				used = append(used, m.unit.Info.ObjectOf(name))
			}
		}
	}
	for _, object := range used {
		if object != nil {
			m.addObject(object)
			m.addMethods(object.Type())
		}
	}
}

func (m *members) addObject(object types.Object) {
	if m.seen[object] {
		return
	}
	m.seen[object] = true
	switch object := object.(type) {
	case *types.Func:
		if body, ok := m.importer.Bodies[object]; ok {
			copyInfo(m.unit.Info, body)
			m.add(object.Pkg(), body.Syntax)
		} else if object.Signature().Recv() == nil {
			m.add(object.Pkg(), &ast.FuncDecl{Name: m.bareName(object), Type: &ast.FuncType{}})
		}
	case *types.Var:
		if object.Kind() == types.PackageVar {
			spec := &ast.ValueSpec{Names: []*ast.Ident{m.bareName(object)}}
			m.add(object.Pkg(), &ast.GenDecl{Tok: token.VAR, Specs: []ast.Spec{spec}})
		}
	}
}

// addMethods adds the methods of the generic types that a type leads to, since any of them may enter an interface.
func (m *members) addMethods(typ types.Type) {
	for _, named := range typeid.Mentioned(typ) {
		origin := named.Origin()
		if m.seen[origin] || m.importer.IsCompiled(origin.Obj()) {
			continue
		}
		m.seen[origin] = true
		m.addMethods(origin.Underlying())
		for method := range origin.Methods() {
			m.addObject(method)
			m.addMethods(method.Type())
		}
	}
}

func (m *members) bareName(object types.Object) *ast.Ident {
	name := ast.NewIdent(object.Name())
	m.unit.Info.Defs[name] = object
	return name
}

// copyInfo adds what the checker recorded of a body, since go/ssa takes one record for a whole package.
func copyInfo(to *types.Info, body host.Body) {
	for node := range ast.Preorder(body.Syntax) {
		copyEntry(to.Types, body.Info.Types, node)
		copyEntry(to.Instances, body.Info.Instances, node)
		copyEntry(to.Defs, body.Info.Defs, node)
		copyEntry(to.Uses, body.Info.Uses, node)
		copyEntry(to.Implicits, body.Info.Implicits, node)
		copyEntry(to.Selections, body.Info.Selections, node)
	}
}

func copyEntry[Key comparable, Value any](to, from map[Key]Value, node ast.Node) {
	if key, ok := node.(Key); ok {
		if value, ok := from[key]; ok {
			to[key] = value
		}
	}
}
