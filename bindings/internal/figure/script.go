package figure

import (
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed web/*.js
var modules embed.FS

//go:embed web/figure.css
var styleSheet string

// widget is a part as the script gets it. Its kind names a module of web/, and that module's function.
type widget struct {
	Kind string `json:"kind"`
	Data any    `json:"data"`
}

// livePart has a form of its own where scripts run. Any other part is shown there as its drawing.
type livePart interface{ live() widget }

type object = map[string]any

func live(p Part) widget {
	if own, ok := p.(livePart); ok {
		return own.live()
	}
	return widget{"drawing", object{"svg": p.draw().svg(""), "alt": p.text()}}
}

// script returns a program that draws the figure's heading and some widgets in the variable element.
func (f *Figure) script(widgets []widget) string {
	kinds := map[string]bool{}
	collectKinds(widgets, kinds)
	data, err := json.Marshal(object{
		"title": printable(f.content.Title), "tone": f.content.Tone.class(), "notes": each(f.notes(), printable),
		"parts": widgets, "style": styleSheet,
	})
	if err != nil {
		panic(err) // only a number that is not finite can cause it, and those travel packed
	}
	makers := slices.Sorted(maps.Keys(kinds))
	var program strings.Builder
	linked := map[string]bool{}
	for _, name := range append(makers, "figure") {
		link(&program, name, linked)
	}
	return fmt.Sprintf("(() => {\n\"use strict\";\n%sshow(element, %s, { %s });\n})();\n",
		&program, data, strings.Join(makers, ", "))
}

func collectKinds(widgets []widget, kinds map[string]bool) {
	for _, w := range widgets {
		if inner, isRow := w.Data.([]widget); isRow {
			collectKinds(inner, kinds)
		} else if w.Kind != "prose" {
			kinds[w.Kind] = true
		}
	}
}

var (
	importLine = regexp.MustCompile(`(?m)^import \{[^}]*\} from "\./(\w+)\.js";\n`)
	// Every display carries its script, so comments and indentation stay behind.
	dropped = regexp.MustCompile(`(?m)^export |^ *(?://.*|/\*\*(?:[^*]|\*[^/])*\*/)?\n|^ +`)
)

// link appends a module after those that it imports. They share one scope, since a notebook cannot import.
func link(program *strings.Builder, name string, linked map[string]bool) {
	if linked[name] {
		return
	}
	linked[name] = true
	source, err := modules.ReadFile("web/" + name + ".js")
	if err != nil {
		panic(err)
	}
	for _, match := range importLine.FindAllSubmatch(source, -1) {
		link(program, string(match[1]), linked)
	}
	program.Write(dropped.ReplaceAll(importLine.ReplaceAll(source, nil), nil))
}

// page returns the figure as a web page that needs no other file.
func (f *Figure) page() string {
	return fmt.Sprintf(`<!doctype html>
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>%s</title>
<div id="figure"><pre>%s</pre></div>
<script>
const element = document.getElementById("figure");
%s</script>
`, escape(f.content.Title), mapLines(f.String(), escape), f.script(each(f.content.Parts, live)))
}

func each[From, To any](values []From, one func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = one(value)
	}
	return converted
}
