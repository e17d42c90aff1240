package shader

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Tensor says how a kernel's operand is stored. The zero value is an optional operand that is absent.
type Tensor struct {
	Type           weights.Type
	Width          int // the values of a row that the kernel sees
	Stride, Offset int // the length of a stored row, and where in it those values start
	Mark           int // reported with an f16 overflow, to tell a step's outputs apart
}

// files lists, in the order of search, the files of wgsl/formats that hold a tensor's accessors.
func (k *Kernel) files(name string, t Tensor) []string {
	format := strings.ToLower(t.Type.String())
	aligned := t.Width%8 == 0 && t.Stride%8 == 0 && t.Offset%8 == 0
	switch {
	case t.Width == 0:
		return []string{"absent", "derived"}
	case k.calls(name, "run32"):
		return []string{format + "_runs", "runs"}
	case t.Type.BlockValues() > 1:
		return []string{format, "blocks", "derived"}
	case t.Type == weights.F32 && aligned && k.calls(name, "at4", "at8", "raw8", "set4", "set8") && !k.calls(name, "set"):
		return []string{"f32_wide", "derived"}
	case t.Type == weights.F32:
		return []string{"f32_single", "derived"}
	case aligned && k.calls(name, "at4", "at8", "raw8", "set8") && !k.calls(name, "set", "set4"):
		return []string{format + "_wide", format, "half_wide", "derived"}
	case k.Writes(name):
		return []string{format, "half_atomic", "derived"}
	}
	return []string{format, "half_single", "derived"}
}

// checkRuns refuses a run32 that its tensor cannot give.
func (k *Kernel) checkRuns(tensors map[string]Tensor) error {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		switch {
		case !k.calls(name, "run32") || t.Width == 0:
		case !slices.Contains(k.Accessed(), name): // the function is the kernel's own
		case k.calls(name, "at", "at4", "at8", "raw8"):
			return k.fault(0, "%[1]s_run32 is for quantised weights, and a kernel that calls it cannot also read %[1]s in another way", name)
		case t.Type.BlockValues() == 1:
			return k.fault(0, "%[1]s_run32 is for quantised weights, but %[1]s is %v: read it with %[1]s_at8", name, t.Type)
		}
	}
	return nil
}

// linker gathers the declarations that a kernel refers to and does not make itself.
type linker struct {
	kernel  *Kernel
	tensors map[string]Tensor
	values  Values
	linked  map[string]bool
	unknown map[string]string // the words that nothing declares, each with a library file that has it
	number  int               // of the next binding
	text    strings.Builder
}

var (
	ownDeclaration = regexp.MustCompile(`(?m)(?:\b(?:fn|struct|alias|override)\s|^const\s|\bvar\s*<[^>]*>)\s*(\w+)`)
	placeholder    = regexp.MustCompile(`\b(?:NAME_|(?:ACCESS|MARK|WIDTH|STRIDE|OFFSET|BLOCKS|PITCH)\b)`)
)

func (k *Kernel) link(code string, tensors map[string]Tensor, values Values) *linker {
	l := &linker{kernel: k, tensors: tensors, values: values, linked: map[string]bool{}, unknown: map[string]string{}}
	for _, match := range ownDeclaration.FindAllStringSubmatch(code, -1) {
		l.linked[match[1]] = true
	}
	for _, c := range k.constants {
		l.linked[c.name] = true
	}
	for _, b := range k.bindings {
		l.number = max(l.number, b.Number+1)
	}
	for _, word := range slices.Sorted(maps.Keys(k.words)) {
		l.include(word, "")
	}
	if !k.words["check_loops"] && strings.Contains(code, "check_loops") {
		l.include("check_loops", "")
	}
	return l
}

// include links a word that a library file has, or if that is empty, the kernel or a format.
func (l *linker) include(word, file string) {
	if l.linked[word] {
		return
	}
	l.linked[word] = true
	item, ok := l.fromLibrary(word)
	if !ok {
		if item, ok = l.accessor(word); !ok {
			l.unknown[word] = file
			return
		}
	}
	if strings.Contains(item.text, "@binding(auto)") {
		item.text = strings.Replace(item.text, "auto", strconv.Itoa(l.number), 1)
		l.number++
	}
	l.text.WriteString("\n" + item.text + "\n")
	for _, word := range item.words {
		l.include(word, item.file)
	}
}

// The constants that describe a device, which any kernel may use. The first is 1 unless subgroups have one fixed size.
const (
	SubgroupSize = "SUBGROUP_SIZE"
	MatrixTile   = "MATRIX_TILE"
)

func deviceNumber(values Values, name string) int {
	if values[name] == nil {
		return 1
	}
	return int(Number(values[name]))
}

func (l *linker) fromLibrary(word string) (declaration, bool) {
	if word == SubgroupSize || word == MatrixTile {
		return declaration{text: fmt.Sprintf("const %s: u32 = %du;", word, deviceNumber(l.values, word))}, true
	}
	if item, ok := fallbacks()[word]; ok && deviceNumber(l.values, SubgroupSize) == 1 {
		return item, true
	}
	item, ok := shared()[word]
	return item, ok
}

func (l *linker) accessor(word string) (declaration, bool) {
	cut := strings.LastIndexByte(word, '_')
	name := word[:max(cut, 0)]
	t, ok := l.tensors[name]
	if !ok {
		return declaration{}, false
	}
	for _, file := range l.kernel.files(name, t) {
		item, ok := formats()[file]["NAME"+word[cut:]]
		if !ok {
			continue
		}
		access := "read"
		if l.kernel.Writes(name) {
			access = "read_write"
		}
		blocks := (t.Stride + t.Type.BlockValues() - 1) / t.Type.BlockValues()
		numbers := map[string]int{"MARK": t.Mark, "WIDTH": t.Width, "STRIDE": t.Stride, "OFFSET": t.Offset, "BLOCKS": blocks, "PITCH": RowBytes(t.Type, t.Stride) / 8}
		text := placeholder.ReplaceAllStringFunc(item.text, func(key string) string {
			switch key {
			case "NAME_":
				return name + "_"
			case "ACCESS":
				return access
			}
			return fmt.Sprintf("%du", numbers[key])
		})
		return declaration{text: text, words: identifier.FindAllString(text, -1)}, true
	}
	return declaration{}, false
}
