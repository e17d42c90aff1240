package shader

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/wgsl"
)

// embedded reads the files of one folder of package wgsl, by their names without the extension.
func embedded(folder string) map[string]string {
	sources := map[string]string{}
	files, _ := fs.Glob(wgsl.FS, folder+"/*.wgsl") // neither call can fail on an embedded tree
	for _, file := range files {
		source, _ := fs.ReadFile(wgsl.FS, file)
		sources[strings.TrimSuffix(path.Base(file), ".wgsl")] = string(source)
	}
	return sources
}

var catalogue = sync.OnceValue(func() map[string]func() *Kernel {
	kernels := map[string]func() *Kernel{}
	for name, source := range embedded("kernels") {
		kernels[name] = sync.OnceValue(func() *Kernel {
			k, err := Parse(name, source)
			if err != nil {
				panic(err) // a test parses every built-in kernel
			}
			return k
		})
	}
	return kernels
})

// Builtin returns the built-in kernel of that name, or nil.
func Builtin(name string) *Kernel {
	if load := catalogue()[name]; load != nil {
		return load()
	}
	return nil
}

// Builtins lists the built-in kernels' names.
func Builtins() []string { return slices.Sorted(maps.Keys(catalogue())) }

// declaration is one top-level item of a library or format file.
type declaration struct {
	text  string
	words []string
	file  string // in the library; empty for any other
}

type library map[string]declaration

var (
	declarationStart = regexp.MustCompile(`(?m)^(?:@.*\) )?(?:fn|struct|const|var(?:<[^>]*>)?) (\w+)`)
	shared           = sync.OnceValue(func() library {
		all := library{}
		for file, source := range embedded("library") {
			for name, item := range split(source) {
				item.file = file
				all[name] = item
			}
		}
		return all
	})
	fallbacks = sync.OnceValue(func() library { return split(embedded("fallbacks")["subgroups"]) })
	formats   = sync.OnceValue(func() map[string]library {
		files := map[string]library{}
		for name, source := range embedded("formats") {
			files[name] = split(source)
		}
		return files
	})
)

func split(source string) library {
	code, items := blank(source), library{}
	starts := append(declarationStart.FindAllStringSubmatchIndex(code, -1), []int{len(code)})
	for i, at := range starts[:len(starts)-1] {
		text := strings.TrimSpace(code[at[0]:starts[i+1][0]])
		items[code[at[2]:at[3]]] = declaration{text: text, words: identifier.FindAllString(text, -1)}
	}
	return items
}
