package custom

import (
	"fmt"
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

// addition is some packages to compile in.
type addition struct {
	pattern, version string
	// A module on this machine has these, and the pattern of all its packages.
	module, folder string
}

// query is the addition as `go get` takes it.
func (a addition) query() string {
	if a.version == "" {
		return a.pattern
	}
	return a.pattern + "@" + a.version
}

// parseAdditions reads the command's operands. Of two with one pattern, the later holds.
func parseAdditions(operands []string) (additions []addition, err error) {
	for _, operand := range operands {
		added, err := parseAddition(operand)
		if err != nil {
			return nil, err
		}
		additions = slices.DeleteFunc(additions, func(earlier addition) bool { return earlier.pattern == added.pattern })
		additions = append(additions, added)
	}
	return additions, nil
}

func parseAddition(operand string) (addition, error) {
	if build.IsLocalImport(operand) || filepath.IsAbs(operand) {
		return localModule(strings.TrimSuffix(operand, "/..."))
	}
	pattern, version, _ := strings.Cut(operand, "@")
	if err := module.CheckImportPath(strings.TrimSuffix(pattern, "/...")); err != nil {
		return addition{}, fmt.Errorf("%w: name a package as a cell would import it", err)
	}
	if slices.Contains([]string{"all", "cmd", "std", "tool", "work"}, pattern) { // the go command's names for sets
		return addition{}, fmt.Errorf("%s is not a package: name one as a cell would import it", pattern)
	}
	return addition{pattern: pattern, version: version}, nil
}

func localModule(name string) (addition, error) {
	folder, err := filepath.Abs(name)
	if err != nil {
		return addition{}, err
	}
	path := moduleIn(folder)
	if path == "" {
		const format = "%s has no go.mod that names a module: run `go mod init NAME` there, or import it as source"
		return addition{}, fmt.Errorf(format, name)
	}
	// The folder replaces every version, but the one that is asked for must agree with a suffix such as /v2.
	version := "v0.0.0"
	if _, suffix, _ := module.SplitPathVersion(path); suffix != "" {
		version = module.PathMajorPrefix(suffix) + ".0.0"
	}
	return addition{pattern: path + "/...", version: version, module: path, folder: folder}, nil
}

// moduleIn returns the path of the module whose root is a folder, or nothing.
func moduleIn(folder string) string {
	data, _ := os.ReadFile(filepath.Join(folder, "go.mod")) // a missing file names no module
	return modfile.ModulePath(data)
}
