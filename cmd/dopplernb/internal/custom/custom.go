// Package custom builds a kernel that has more packages compiled in.
//
// It never writes to dopplernb's source. The go command gets a copy of go.mod, and an overlay with new symbol tables,
// so whatever it has compiled before comes from its cache.
package custom

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Folders of the source.
const (
	binderFolder  = "kernel/internal/cell/bind"
	symbolsFolder = "kernel/internal/cell/stdlib"
	mainFolder    = "cmd/dopplernb"
	ownFolder     = mainFolder + "/internal/custom"
)

// Options say what to build.
type Options struct {
	// Packages are import paths, which may end in /... and in @VERSION, and folders that hold a module.
	Packages []string
	// Source is a checkout of dopplernb. If it is empty, the running binary's is looked for.
	Source string
	// Output is the absolute name of the binary to write.
	Output string
	// Log receives progress, and what the go command says.
	Log io.Writer
}

// inherited is set, by a file of the overlay, in a binary that Build made. One made by that keeps its packages.
var inherited struct {
	source   string
	packages []string
}

// builder is one run of Build.
type builder struct {
	Options
	scratch     string
	environment []string
}

// Build writes the binary, and puts the WebGPU runtime of the running one beside it.
func Build(ctx context.Context, options Options) error {
	additions, err := parseAdditions(slices.Concat(inherited.packages, options.Packages))
	if err != nil {
		return err
	}
	if info, err := os.Stat(options.Output); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: give -o the name of a file", options.Output)
	}
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("there is no go command on PATH: install %s, and a C compiler", runtime.Version())
	}
	b := &builder{Options: options}
	if b.Source, err = findSource(options.Source); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "dopplernb-build-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	fmt.Fprintf(b.Log, "Building from %s. The first time takes some minutes.\n", b.Source)
	if err := b.prepare(ctx); err != nil {
		return err
	}
	if err := b.require(ctx, additions); err != nil {
		return err
	}
	overlay, err := b.bind(ctx, additions)
	if err != nil {
		return err
	}
	if _, err := b.run(ctx, b.Log, "build", "-overlay", overlay, "-o", b.Output, "./"+mainFolder); err != nil {
		return err
	}
	return copyRuntime(filepath.Dir(b.Output))
}

// run runs the go command in the source's folder, and returns what it prints.
func (b *builder) run(ctx context.Context, log io.Writer, arguments ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", arguments...)
	command.Dir, command.Stderr = b.Source, log
	command.Env = append(command.Environ(), b.environment...)
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", arguments[0], cmp.Or(ctx.Err(), err))
	}
	return strings.TrimSpace(string(output)), nil
}

// prepare points the go command at copies of the module's files.
func (b *builder) prepare(ctx context.Context) error {
	for _, name := range []string{"go.mod", "go.sum"} {
		if err := copyFile(filepath.Join(b.Source, name), filepath.Join(b.scratch, name)); err != nil {
			return err
		}
	}
	flags, err := b.run(ctx, b.Log, "env", "GOFLAGS")
	if err != nil {
		return err
	}
	// As a variable, it also reaches the go command that the binder runs.
	flags += " -mod=readonly '-modfile=" + filepath.Join(b.scratch, "go.mod") + "'"
	b.environment = []string{"GOFLAGS=" + flags, "GOWORK=off", "CGO_ENABLED=1"}
	return nil
}

// require adds the modules to the copy of go.mod.
func (b *builder) require(ctx context.Context, additions []addition) error {
	var queries []string
	for _, added := range additions {
		if added.folder != "" {
			if _, err := b.run(ctx, b.Log, "mod", "edit", "-replace", added.module+"="+added.folder); err != nil {
				return err
			}
		}
		if added.version != "" || !b.has(ctx, added.pattern) {
			queries = append(queries, added.query())
		}
	}
	if queries != nil {
		if _, err := b.run(ctx, b.Log, append([]string{"get"}, queries...)...); err != nil {
			return err
		}
	}
	// The kernel relies on how its version of Go lays out types. A module may have asked for another.
	found, err := b.run(ctx, b.Log, "env", "GOVERSION")
	if wanted := version.Lang(runtime.Version()); err == nil && version.Lang(found) != wanted {
		const format = "the kernel needs %s, and this build would use %s: set GOTOOLCHAIN=%s"
		return fmt.Errorf(format, wanted, found, runtime.Version())
	}
	return err
}

// has reports whether the kernel's own modules provide a package, which then needs neither a download nor an upgrade.
func (b *builder) has(ctx context.Context, pattern string) bool {
	listed, err := b.run(ctx, io.Discard, "list", pattern)
	return err == nil && listed != ""
}

const inheritance = `package custom

func init() { inherited.source, inherited.packages = %q, %#v }
`

// bind writes the overlay, and returns its name. The tables of the built-in packages are made again with the others,
// since a new module may have upgraded theirs.
func (b *builder) bind(ctx context.Context, additions []addition) (overlay string, err error) {
	symbols := filepath.Join(b.scratch, filepath.Base(symbolsFolder))
	if err := os.Mkdir(symbols, 0o700); err != nil {
		return "", err
	}
	arguments := []string{"run", "./" + binderFolder, "-o", symbols}
	var named []string
	for _, added := range additions {
		arguments = append(arguments, "-extra", added.pattern)
		named = append(named, cmp.Or(added.folder, added.query()))
	}
	if _, err := b.run(ctx, b.Log, append(arguments, "std", "gonum")...); err != nil {
		return "", err
	}

	record := filepath.Join(b.scratch, "inherited.go")
	replaced := map[string]string{filepath.Join(b.Source, ownFolder, "inherited_gen.go"): record}
	for _, name := range []string{"symbols_gen.go", "symbols_gen.zip"} {
		replaced[filepath.Join(b.Source, symbolsFolder, name)] = filepath.Join(symbols, name)
	}
	description, err := json.Marshal(map[string]any{"Replace": replaced})
	overlay = filepath.Join(b.scratch, "overlay.json")
	return overlay, errors.Join(
		err,
		os.WriteFile(record, fmt.Appendf(nil, inheritance, b.Source, named), 0o600),
		os.WriteFile(overlay, description, 0o600),
	)
}
