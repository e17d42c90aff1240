package worker

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/internal/paths"
	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/cell"
)

// This file answers an editor's questions. Jupyter counts code points, and the Go front end bytes.

func (w *worker) complete(source string, cursor int) map[string]any {
	offset := byteOffset(source, cursor)
	completion := cell.Completion{Start: offset, End: offset}
	switch at := stepAt(source, offset); {
	case at.isGoAt(offset):
		completion = w.cells.Complete(OnlyGo(source), offset)
	case strings.TrimLeft(source[at.start:offset], " \t") == at.command:
		completion.Start -= len(at.command)
		for _, m := range w.magics() {
			if strings.HasPrefix(m.name, strings.ToLower(at.command)) {
				completion.Matches = append(completion.Matches, cell.Match{Text: m.name, Kind: "magic", Signature: m.arguments})
			}
		}
	case offset >= at.start+strings.Index(source[at.start:], at.command)+len(at.command):
		before := strings.TrimLeft(source[at.start:offset], " \t")
		completion = w.completeArgument(at.command, strings.TrimLeft(before[len(at.command):], " \t"), offset)
	}

	start, end := utf8.RuneCountInString(source[:completion.Start]), utf8.RuneCountInString(source[:completion.End])
	matches, details := []string{}, []any{}
	for _, match := range completion.Matches {
		matches = append(matches, match.Text)
		details = append(details, map[string]any{"start": start, "end": end, "text": match.Text, "type": match.Kind, "signature": match.Signature})
	}
	return map[string]any{
		"matches": matches, "cursor_start": start, "cursor_end": end,
		"metadata": map[string]any{"_jupyter_types_experimental": details},
	}
}

// completeArgument completes what was typed after a command, up to the cursor at an offset.
func (w *worker) completeArgument(command, typed string, offset int) cell.Completion {
	completion := cell.Completion{Start: offset, End: offset}
	switch command {
	case "%help":
		found := w.cells.Complete(typed, len(typed))
		completion.Matches, completion.Start = found.Matches, offset-len(typed)+found.Start
	case "%cd":
		folder, name := path.Split(typed)
		isFile := func(match cell.Match) bool { return !strings.HasSuffix(match.Text, "/") }
		completion.Matches = slices.DeleteFunc(cell.Files(paths.ExpandHome(folder)+name), isFile)
		completion.Start -= len(name)
	case "!":
		word := typed[strings.LastIndexAny(typed, " \t\n<>|;=")+1:]
		folder, name := path.Split(word)
		for _, match := range cell.Files(paths.ExpandHome(folder) + name) {
			if shellSpecial.MatchString(match.Text) {
				match.Text = "'" + strings.ReplaceAll(match.Text, "'", `'\''`) + "'"
			}
			completion.Matches = append(completion.Matches, match)
		}
		completion.Start -= len(name)
	}
	return completion
}

// shellSpecial matches a character that a shell might not take as it is.
var shellSpecial = regexp.MustCompile(`[^\pL\pN_./+,:@%-]`)

func (w *worker) inspect(source string, cursor int) map[string]any {
	offset := byteOffset(source, cursor)
	var text string
	var found bool
	if at := stepAt(source, offset); at.isGoAt(offset) {
		text, found = w.cells.Inspect(OnlyGo(source), offset)
	} else {
		text, found = w.commandHelp(at.command)
	}
	reply := map[string]any{"found": found, "data": map[string]any{}, "metadata": map[string]any{}}
	if found {
		reply["data"] = display.Text(text).Data
	}
	return reply
}

func isComplete(source string) map[string]any {
	status, indent := cell.IsComplete(OnlyGo(source))
	// Nothing marks the end of a cell magic's body, so a console takes an empty line for it.
	if steps := split(source); len(steps) > 0 && strings.HasPrefix(steps[0].command, "%%") && !strings.HasSuffix(source, "\n") {
		status = "incomplete"
	}
	if status == "incomplete" {
		return map[string]any{"status": status, "indent": indent}
	}
	return map[string]any{"status": status}
}

// stepAt returns the step that the cursor is in, or a step of Go if it is in none.
func stepAt(source string, offset int) step {
	for _, candidate := range split(source) {
		openEnded := !strings.HasSuffix(source[:candidate.end], "\n") || candidate.codeStart < candidate.end && candidate.end == len(source)
		if candidate.start <= offset && (offset < candidate.end || offset == candidate.end && openEnded) {
			return candidate
		}
	}
	return step{}
}

// isGoAt reports whether a cursor in the step is in Go code, rather than in a command.
func (s step) isGoAt(offset int) bool { return s.command == "" || s.isGo() && offset > s.codeStart }

func byteOffset(source string, codePoints int) int {
	for offset := range source {
		if codePoints--; codePoints < 0 {
			return offset
		}
	}
	return len(source)
}
