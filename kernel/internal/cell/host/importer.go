package host

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
)

// A binary holds no code for a generic function, so cells get those from source that is compiled along with them.
//
//go:embed generic
var genericSources embed.FS

// systemConstants replace the values in the export data, which are those of the machine that generated it.
var systemConstants = map[string]map[string]any{
	"runtime": {"GOOS": runtime.GOOS, "GOARCH": runtime.GOARCH},
	"os": {
		"O_APPEND": int64(os.O_APPEND), "O_CREATE": int64(os.O_CREATE), "O_EXCL": int64(os.O_EXCL),
		"O_SYNC": int64(os.O_SYNC), "O_TRUNC": int64(os.O_TRUNC),
	},
}

// Body is the declaration of a generic function, and what the checker recorded of it.
type Body struct {
	Syntax ast.Decl
	Info   *types.Info
}

// NewInfo returns an empty record of everything that compiling checked syntax takes.
func NewInfo() *types.Info {
	return &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Instances: map[*ast.Ident]types.Instance{},
		Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}, Implicits: map[ast.Node]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, Scopes: map[ast.Node]*types.Scope{},
	}
}

// Importer loads compiled packages for one session, each on first use. It is not safe for concurrent use.
type Importer struct {
	// Bodies holds the generic functions, of packages and of cells. Each cell that calls one compiles it.
	Bodies map[*types.Func]Body

	positions *token.FileSet
	packages  map[string]Package
	byName    map[string][]string
	moved     map[string]string         // from a package's former or short path to its path
	compiled  map[string]*types.Package // as the export data has them
	imported  map[string]*types.Package // as cells see them
	symbols   map[string]map[string]any
	docs      map[string]map[string]string
	reflected map[string]reflect.Type
	walked    map[string]bool
}

// NewImporter returns an importer of the packages. Of two with one name, the earlier is tried first.
func NewImporter(packages []Package, positions *token.FileSet) *Importer {
	importer := &Importer{
		Bodies: map[*types.Func]Body{}, positions: positions,
		packages: map[string]Package{}, byName: map[string][]string{"unsafe": {"unsafe"}},
		compiled: map[string]*types.Package{}, imported: map[string]*types.Package{"unsafe": types.Unsafe},
		symbols: map[string]map[string]any{}, docs: map[string]map[string]string{},
		reflected: map[string]reflect.Type{}, walked: map[string]bool{}, moved: map[string]string{},
	}
	for _, pkg := range packages {
		importer.packages[pkg.Path] = pkg
		importer.byName[pkg.Name] = append(importer.byName[pkg.Name], pkg.Path)
		if pkg.FormerPath != "" {
			importer.moved[pkg.FormerPath] = pkg.Path
		}
		if strings.HasPrefix(pkg.Path, OwnModule) { // as in `import "doppler"`
			importer.moved[pkg.Name] = pkg.Path
		}
	}
	return importer
}

// Names lists the names of the packages.
func (m *Importer) Names() []string { return slices.Sorted(maps.Keys(m.byName)) }

// Paths lists the import paths of the packages with a name.
func (m *Importer) Paths(name string) []string { return m.byName[name] }

// Import implements types.Importer.
func (m *Importer) Import(path string) (*types.Package, error) {
	path = cmp.Or(m.moved[path], path)
	if pkg := m.imported[path]; pkg != nil {
		return pkg, nil
	}
	bound, ok := m.packages[path]
	if !ok {
		return nil, refusal(path)
	}
	data, err := bound.Archive.read(TypesPrefix + path)
	if err != nil {
		return nil, err
	}
	pkg, err := gcexportdata.Read(bytes.NewReader(data), m.positions, m.compiled, path)
	if err != nil {
		return nil, err
	}
	if pkg, err = m.extend(pkg); err != nil {
		return nil, err
	}
	m.imported[path], m.symbols[path] = pkg, bound.Symbols()
	return pkg, nil
}

func refusal(path string) error {
	const format = "package %q is not built into this kernel: %s"
	switch {
	case path == "C" || path == "embed":
		return fmt.Errorf(format, path, "only compiled code can use it, so give its module to `dopplernb build`")
	case strings.HasPrefix(path, OwnModule):
		return fmt.Errorf(format, path, `cells use the engine through "doppler" and "nn"`)
	case !strings.Contains(path, "."):
		return fmt.Errorf(format, path, "check its spelling; `dopplernb build` adds packages, given a Go toolchain")
	}
	return fmt.Errorf(format, path, "with a Go toolchain, `dopplernb build "+path+"` makes a kernel that has it")
}

// IsBuiltIn reports whether a path names a compiled package.
func (m *Importer) IsBuiltIn(path string) bool {
	_, ok := m.packages[cmp.Or(m.moved[path], path)]
	return ok || path == "unsafe"
}

// Offer makes a package that was checked from source importable, in the place of any with its path.
func (m *Importer) Offer(pkg *types.Package, files []*ast.File, info *types.Info) {
	docs := map[string]string{}
	for _, file := range files {
		docs[""] = cmp.Or(docs[""], file.Doc.Text())
		for _, declaration := range file.Decls {
			maps.Copy(docs, DocComments(declaration))
			if function, ok := declaration.(*ast.FuncDecl); ok {
				if object, ok := info.Defs[function.Name].(*types.Func); ok && IsGeneric(object) {
					m.Bodies[object] = Body{function, info}
				}
			}
		}
	}
	m.imported[pkg.Path()], m.docs[pkg.Path()] = pkg, docs
}

// Withdraw undoes Offer.
func (m *Importer) Withdraw(path string) {
	delete(m.imported, path)
	delete(m.docs, path)
}

// IsGeneric reports whether a function has type parameters, or is a method of a type that has.
func IsGeneric(function *types.Func) bool {
	return function.Signature().TypeParams().Len()+function.Signature().RecvTypeParams().Len() > 0
}

// extend returns a package in which generic source and system constants stand in for their compiled namesakes.
func (m *Importer) extend(compiled *types.Package) (*types.Package, error) {
	path := compiled.Path()
	source, _ := genericSources.ReadFile("generic/" + strings.ReplaceAll(path, "/", "_") + ".go.txt")
	if source == nil && systemConstants[path] == nil {
		return compiled, nil
	}
	file := &ast.File{Name: ast.NewIdent(compiled.Name())}
	if source != nil {
		var err error
		if file, err = parser.ParseFile(m.positions, path, source, parser.SkipObjectResolution); err != nil {
			return nil, err
		}
	}
	pkg := types.NewPackage(path, compiled.Name())
	for name, value := range systemConstants[path] {
		pkg.Scope().Insert(types.NewConst(token.NoPos, pkg, name, compiled.Scope().Lookup(name).Type(), constant.Make(value)))
	}
	replaced := declaredNames(file)
	for _, name := range compiled.Scope().Names() {
		if token.IsExported(name) && !replaced[name] {
			pkg.Scope().Insert(compiled.Scope().Lookup(name))
		}
	}
	info := NewInfo()
	if err := types.NewChecker(&types.Config{Importer: m}, m.positions, pkg, info).Files([]*ast.File{file}); err != nil {
		return nil, err
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			m.Bodies[info.Defs[function.Name].(*types.Func)] = Body{function, info}
		}
	}
	return pkg, nil
}

func declaredNames(file *ast.File) map[string]bool {
	names := map[string]bool{}
	for _, declaration := range file.Decls {
		switch declaration := declaration.(type) {
		case *ast.FuncDecl:
			names[DeclaredName(declaration)] = true
		case *ast.GenDecl:
			if spec, ok := declaration.Specs[0].(*ast.TypeSpec); ok {
				names[spec.Name.Name] = true
			}
		}
	}
	return names
}

// IsCompiled reports whether an object's code is in the binary, and not in a cell or in generic source.
func (m *Importer) IsCompiled(object types.Object) bool {
	return object.Pkg() == nil || m.compiled[object.Pkg().Path()] == object.Pkg()
}

// Symbol returns a package's function, a pointer to its variable, or a nil pointer to its type.
func (m *Importer) Symbol(object types.Object) (reflect.Value, bool) {
	symbol, ok := m.symbols[object.Pkg().Path()][object.Name()]
	if !ok {
		symbol, ok = natives[object.Pkg().Path()+"."+object.Name()]
	}
	return reflect.ValueOf(symbol), ok
}

// Doc returns the doc comment filed under a key in a package.
func (m *Importer) Doc(path, key string) string {
	if m.docs[path] == nil {
		// The target of an alias is documented in the archive of the package that exports it.
		for _, pkg := range m.packages {
			if m.docs[path] = pkg.Archive.docs(path); m.docs[path] != nil {
				break
			}
		}
	}
	return m.docs[path][key]
}
