package main

import (
	"fmt"
	"go/types"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
)

// addExtras appends the packages that match the patterns and can be imported. Each pattern must have one.
func addExtras(bound []*packages.Package, patterns []string) ([]*packages.Package, error) {
	for _, pattern := range patterns {
		loaded, err := packages.Load(&packages.Config{Mode: loadMode}, pattern)
		if err != nil {
			return nil, err
		}
		if loaded = slices.DeleteFunc(loaded, isPrivate); len(loaded) == 0 {
			return nil, fmt.Errorf("%s has no package that can be imported: programs and internal ones cannot", pattern)
		}
		for _, pkg := range loaded {
			if len(pkg.Errors) > 0 {
				return nil, pkg.Errors[0]
			}
			if strings.HasPrefix(pkg.PkgPath+"/", host.OwnModule) {
				return nil, fmt.Errorf("%s is part of the kernel: cells use it through package doppler", pkg.PkgPath)
			}
			if !slices.ContainsFunc(bound, func(other *packages.Package) bool { return other.PkgPath == pkg.PkgPath }) {
				bound = append(bound, pkg)
				noteGenerics(pkg)
			}
		}
	}
	return bound, nil
}

func isPrivate(pkg *packages.Package) bool {
	onlyTests := len(pkg.GoFiles) == 0 && len(pkg.Errors) == 0
	return onlyTests || pkg.Name == "main" || slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal")
}

// noteGenerics says what cells will be refused, since a binary holds no code for it.
func noteGenerics(pkg *packages.Package) {
	const maxNames = 8
	var names []string
	for _, name := range pkg.Types.Scope().Names() {
		object := pkg.Types.Scope().Lookup(name)
		function, isFunction := object.(*types.Func)
		named, isNamed := object.Type().(*types.Named)
		hasGenericMethods := isNamed && named.Obj() == object && named.TypeParams().Len() > 0 && named.NumMethods() > 0
		if object.Exported() && (isFunction && host.IsGeneric(function) || hasGenericMethods) {
			names = append(names, name)
		}
	}
	if len(names) > maxNames {
		names = append(names[:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	if names != nil {
		fmt.Fprintf(os.Stderr, "Cells cannot call the generic code of %s: %s.\n", pkg.PkgPath, strings.Join(names, ", "))
	}
}
