package bindings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/doppler"
	"github.com/dopplernb/dopplernb/kernel/extension"
)

// notOfTensors lists the calls whose parameter "name" is that of something else.
var notOfTensors = []string{"doppler.Shader.Named", "doppler.TemplateValue"}

// choices lists the words of the calls that take only a few.
var choices = map[string][]string{"doppler.Backend": {"webgpu", "cpu", "xla"}, "doppler.By": {"head", "position"}}

// suggest completes the name of a tensor, a weight, a column, a built-in kernel or a choice inside a string.
func suggest(literal extension.Literal) (texts []string, only bool) {
	function, list := literal.Function, tensorNames
	switch {
	case choices[function] != nil:
		return starting(literal.Typed, choices[function]), true
	case function == "" || function == "fmt.Sprintf" || function == "fmt.Sprint": // the string may be for anything
		if literal.Typed == "" {
			return nil, false
		}
		return starting(literal.Typed, gather(literal, list)), false
	case !strings.HasPrefix(function, "doppler.") || slices.Contains(notOfTensors, function):
		return nil, false
	case literal.Parameter == "pattern":
		return patterns(literal.Typed, gather(literal, list)), true
	case literal.Parameter != "name":
		return nil, false
	case function == "doppler.BuiltinKernel":
		return starting(literal.Typed, doppler.BuiltinKernels()), true
	case strings.HasSuffix(function, "Weight"):
		list = weightNames
	case strings.HasPrefix(function, "doppler.CSV."):
		list = columnNames
	}
	names := gather(literal, list)
	if texts = starting(literal.Typed, names); texts == nil {
		texts = having(literal.Typed, names)
	}
	return texts, true
}

// gather lists the names that the call's subject has or, if that has none, those of every variable.
func gather(literal extension.Literal, list func(value any) []string) []string {
	names := list(literal.Subject)
	if len(names) == 0 {
		for _, value := range literal.Variables {
			names = append(names, list(value)...)
		}
	}
	return distinct(names)
}

func tensorNames(value any) []string {
	switch v := value.(type) {
	case *doppler.Model:
		return v.Names()
	case *doppler.VAE:
		return v.Names()
	case *doppler.Trace:
		if v != nil {
			return v.Names()
		}
	case *doppler.Generation:
		return tensorNames(v.Trace)
	case doppler.Traces:
		if len(v) > 0 {
			return tensorNames(v[0])
		}
	}
	return nil
}

func weightNames(value any) []string {
	switch v := value.(type) {
	case *doppler.Model:
		return v.WeightNames()
	case *doppler.VAE:
		return v.WeightNames()
	}
	return nil
}

func columnNames(value any) []string {
	if sheet, ok := value.(*doppler.CSV); ok {
		return sheet.Names()
	}
	return nil
}

var layerNumber = regexp.MustCompile(`\.\d+\.`)

// patterns completes the last word of a pattern. What stands for a tensor in every layer comes first.
func patterns(typed string, names []string) []string {
	start := strings.LastIndex(typed, " ") + 1
	var starred []string
	for _, name := range names {
		starred = append(starred, layerNumber.ReplaceAllString(name, ".*."))
		if strings.HasPrefix(typed[start:], "*") {
			ending := name[strings.LastIndex(name, ".")+1:]
			starred = append(starred, "*"+ending, "*."+ending)
		}
	}
	all := distinct(append(starred, names...))
	words := starting(typed[start:], all)
	if words == nil {
		words = having(typed[start:], all)
	}
	for i, word := range words {
		words[i] = typed[:start] + word
	}
	return words
}

func starting(typed string, names []string) []string {
	return matching(strings.HasPrefix, typed, names)
}

func having(typed string, names []string) []string { return matching(strings.Contains, typed, names) }

// matching keeps the names that fit, whatever their case.
func matching(fits func(name, typed string) bool, typed string, names []string) (kept []string) {
	for _, name := range names {
		if fits(strings.ToLower(name), strings.ToLower(typed)) {
			kept = append(kept, name)
		}
	}
	return kept
}

// distinct keeps the first of equal names, since their order is the model's.
func distinct(names []string) (kept []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			kept = append(kept, name)
		}
		seen[name] = true
	}
	return kept
}
