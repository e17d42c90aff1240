// Command bind makes compiled packages importable by cells.
//
// Usage:
//
//	bind [-check] [-o FOLDER] [-extra PATTERN]... PACKAGE...
//
// It writes symbols_gen.go and symbols_gen.zip in a folder, the current one by default, which together provide
// `func Packages() []extension.Package`. With -check it writes nothing, and fails if either file is stale.
// The name std stands for the portable part of the standard library, and gonum for the part of gonum that every
// kernel has. Extra packages, which `dopplernb build` adds, come last, so that they take no name from the others.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const (
	sourceFile  = "symbols_gen.go"
	archiveFile = "symbols_gen.zip"
)

const loadMode = packages.NeedName | packages.NeedFiles | packages.NeedTypes |
	packages.NeedImports | packages.NeedModule

// leftOut lists the standard packages that differ between systems, act when they are linked, or only serve the
// go command.
var leftOut = []string{
	"crypto/mlkem/mlkemtest", "embed", "expvar", "go/importer", "log/syslog", "net/http/pprof", "plugin", "runtime/cgo",
	"runtime/coverage", "runtime/race", "syscall", "testing/cryptotest", "testing/synctest", "time/tzdata", "unsafe",
}

var gonum = []string{
	"gonum.org/v1/gonum/floats", "gonum.org/v1/gonum/mat", "gonum.org/v1/gonum/optimize", "gonum.org/v1/gonum/stat",
	"gonum.org/v1/plot", "gonum.org/v1/plot/font", "gonum.org/v1/plot/palette", "gonum.org/v1/plot/palette/moreland",
	"gonum.org/v1/plot/plotter", "gonum.org/v1/plot/plotutil", "gonum.org/v1/plot/vg", "gonum.org/v1/plot/vg/draw",
}

func main() {
	check := flag.Bool("check", false, "fail if the generated files are stale, instead of writing them")
	folder := flag.String("o", ".", "write to this `folder`, after which the Go package is named")
	var extras []string
	flag.Func("extra", "also bind the packages that match this `pattern`", func(pattern string) error {
		extras = append(extras, pattern)
		return nil
	})
	flag.Parse()
	if err := run(*folder, flag.Args(), *check, extras...); err != nil {
		fmt.Fprintln(os.Stderr, "bind:", err)
		os.Exit(1)
	}
}

func run(folder string, patterns []string, check bool, extras ...string) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	bound, err := load(patterns)
	if err != nil {
		return err
	}
	if bound, err = addExtras(bound, extras); err != nil {
		return err
	}
	source, err := symbolTables(filepath.Base(folder), bound)
	if err != nil {
		return err
	}
	archive, err := pack(bound)
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{sourceFile: source, archiveFile: archive} {
		path := filepath.Join(folder, name)
		if old, _ := os.ReadFile(path); bytes.Equal(old, content) {
			continue
		}
		if check {
			return fmt.Errorf("%s is stale: run go generate in that folder", path)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func load(patterns []string) ([]*packages.Package, error) {
	if len(patterns) == 0 {
		return nil, errors.New("name at least one package")
	}
	if i := slices.Index(patterns, "gonum"); i >= 0 {
		patterns = slices.Concat(patterns[:i], gonum, patterns[i+1:])
	}
	loaded, err := packages.Load(&packages.Config{Mode: loadMode}, patterns...)
	if err != nil {
		return nil, err
	}
	loaded = slices.DeleteFunc(loaded, func(pkg *packages.Package) bool {
		hidden := strings.Contains(pkg.PkgPath, "internal") || strings.HasPrefix(pkg.PkgPath, "vendor/")
		return pkg.Module == nil && len(pkg.Errors) == 0 && (hidden || slices.Contains(leftOut, pkg.PkgPath))
	})
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, pkg.Errors[0]
		}
	}
	slices.SortFunc(loaded, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	return loaded, nil
}
