package worker

import (
	"go/scanner"
	"go/token"
	"strings"
	"unicode"
)

// step is a stretch of a cell: Go code, or one command.
type step struct {
	// command is "" for Go, "!" for the shell, or a magic with its percent signs.
	command   string
	arguments string
	// start and end are byte offsets in the cell. A command's code, or its body, begins at codeStart.
	start, codeStart, end int
}

// split finds the commands in a cell. A line that starts with % or ! is one
// wherever a Go statement could start at the top level, so never inside
// brackets, a raw string, a comment or an unfinished expression.
func split(source string) []step {
	var steps []step
	current := step{} // the Go code being collected, which may follow a %time
	finish := func(end int) {
		if current.end = end; current.command != "" || strings.TrimSpace(source[current.start:end]) != "" {
			steps = append(steps, current)
		}
		current = step{start: end, codeStart: end}
	}
	end := 0
	for line := range strings.Lines(source) {
		start := end
		end += len(line)
		text := strings.TrimSpace(line)
		if current.command == "!" { // the line before ended in a backslash
			current.arguments += "\n" + strings.TrimRight(line, "\r\n")
		} else if (strings.HasPrefix(text, "%") || strings.HasPrefix(text, "!")) && betweenStatements(source[current.codeStart:start]) {
			finish(start)
			current.command, current.arguments = cutCommand(text)
			current.codeStart = end
			switch {
			case current.command == "%%time":
				finish(end)
			case strings.HasPrefix(current.command, "%%"):
				finish(len(source))
				return steps
			case current.command == "%time" && current.arguments != "":
				current.codeStart = start + strings.Index(line, "%time") + len("%time")
			case current.command != "!":
				finish(end)
			}
		}
		if current.command == "!" && !strings.HasSuffix(text, `\`) {
			finish(end)
		}
		if current.command == "%time" && betweenStatements(source[current.codeStart:end]) {
			finish(end)
		}
	}
	finish(len(source))
	return steps
}

func cutCommand(text string) (command, arguments string) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if text[0] == '!' {
		end = 1
	} else if end < 0 {
		end = len(text)
	}
	return text[:end], strings.TrimSpace(text[end:])
}

// betweenStatements reports whether Go code, cut at the end of a line, leaves nothing open.
func betweenStatements(code string) bool {
	unterminated := false
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), func(_ token.Position, message string) {
		unterminated = unterminated || message == "raw string literal not terminated" || message == "comment not terminated"
	}, 0)
	depth, last := 0, token.SEMICOLON
	for {
		_, next, _ := tokens.Scan()
		switch next {
		case token.EOF:
			return !unterminated && depth <= 0 && last == token.SEMICOLON
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		}
		last = next
	}
}

// isGo reports whether the step's code is Go.
func (s step) isGo() bool { return s.command == "" || s.command == "%time" }

// line is the cell's line, counted from 1, on which the step starts.
func (s step) line(source string) int { return strings.Count(source[:s.start], "\n") + 1 }

// code returns the step's Go code at the line and column where it was typed.
func (s step) code(source string) string {
	return strings.Repeat("\n", s.line(source)-1) + blank(source[s.start:s.codeStart]) + source[s.codeStart:s.end]
}

// onlyGo returns the cell with spaces in the place of all that is not Go.
func onlyGo(source string) string {
	code := []byte(source)
	for _, next := range split(source) {
		end := next.end
		if next.isGo() {
			end = next.codeStart
		}
		copy(code[next.start:], blank(source[next.start:end]))
	}
	return string(code)
}

func blank(text string) string {
	blanked := []byte(text)
	for index, character := range blanked {
		if character != '\n' {
			blanked[index] = ' '
		}
	}
	return string(blanked)
}
