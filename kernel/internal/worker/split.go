package worker

import (
	"bytes"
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
	code := []byte(source)
	goStart := 0
	addGo := func(end int) {
		if strings.TrimSpace(source[goStart:end]) != "" {
			steps = append(steps, step{start: goStart, codeStart: goStart, end: end})
		}
	}
	for start := 0; start < len(source); {
		line := firstLine(source[start:])
		switch text := strings.TrimSpace(line); {
		case text == "":
			start += len(line)
		case text[0] == '%' || text[0] == '!':
			addGo(start)
			command := readCommand(source, code, start)
			steps = append(steps, command)
			start, goStart = command.end, command.end
		default:
			start += statementLength(code[start:])
		}
	}
	addGo(len(source))
	return steps
}

// readCommand reads the command on the line at start, and the lines that belong to it. code is source again, for the scanner.
func readCommand(source string, code []byte, start int) step {
	line := firstLine(source[start:])
	s := step{start: start, codeStart: start + len(line), end: start + len(line)}
	s.command, s.arguments = cutCommand(strings.TrimSpace(line))
	switch {
	case s.command == "!":
		for s.end < len(source) && strings.HasSuffix(strings.TrimSpace(line), `\`) {
			line = firstLine(source[s.end:])
			s.arguments += "\n" + strings.TrimRight(line, "\r\n")
			s.end += len(line)
		}
	case s.command == "%time" && s.arguments != "":
		s.codeStart = start + strings.Index(line, s.command) + len(s.command)
		s.end = s.codeStart + statementLength(code[s.codeStart:])
	case s.isCellMagic() && s.command != "%%time":
		s.end = len(source)
	}
	return s
}

// firstLine includes the line's end.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		return line
	}
	return ""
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

// statementLength counts the bytes up to the first end of a line at which Go code leaves nothing open, or else all of them.
func statementLength(code []byte) int {
	file := token.NewFileSet().AddFile("", -1, len(code))
	var tokens scanner.Scanner
	tokens.Init(file, code, nil, scanner.ScanComments)
	depth, last := 0, token.SEMICOLON
	for {
		position, next, _ := tokens.Scan()
		if depth <= 0 && last == token.SEMICOLON {
			before := code[:file.Offset(position)]
			gap := len(bytes.TrimRight(before, " \t\r\n"))
			if newline := bytes.IndexByte(before[gap:], '\n'); newline >= 0 {
				return gap + newline + 1
			}
		}
		switch next {
		case token.EOF:
			return len(code)
		case token.COMMENT:
			continue
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		}
		last = next
	}
}

// isCellMagic reports whether the command applies to its whole cell. gonb's bare %% only marks a place in one.
func (s step) isCellMagic() bool { return strings.HasPrefix(s.command, "%%") && s.command != "%%" }

// isGo reports whether the step's code is Go.
func (s step) isGo() bool { return s.command == "" || s.command == "%time" }

// line is the cell's line, counted from 1, on which the step starts.
func (s step) line(source string) int { return strings.Count(source[:s.start], "\n") + 1 }

// code returns the step's Go code at the line and column where it was typed.
func (s step) code(source string) string {
	return strings.Repeat("\n", s.line(source)-1) + blank(source[s.start:s.codeStart]) + source[s.codeStart:s.end]
}

// OnlyGo returns the cell with spaces in the place of all that is not Go.
func OnlyGo(source string) string {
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
