package shader

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file finds the slips that a compiler blames on a later line, or on the code that is linked in after the kernel.

// withNames compiles a pattern in which \w+ is a name, which in WGSL may be in any script.
func withNames(pattern string) *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(pattern, `\w+`, `[\pL\pN_]+`))
}

// blank replaces comments by spaces, so that offsets and lines stay as they were.
// A block comment that never ends is left, for checkSyntax to find.
func blank(source string) string {
	var code strings.Builder
	for {
		start := strings.IndexByte(source, '/')
		if start < 0 {
			return code.String() + source
		}
		code.WriteString(source[:start])
		source = source[start:]
		switch length := commentLength(source); {
		case length > 0:
			code.WriteString(spaces(source[:length]))
			source = source[length:]
		case strings.HasPrefix(source, "/*"):
			return code.String() + source
		default:
			code.WriteByte('/')
			source = source[1:]
		}
	}
}

// commentLength is that of the comment with which text starts, or zero.
func commentLength(text string) int {
	if strings.HasPrefix(text, "//") {
		line, _, _ := strings.Cut(text, "\n")
		return len(line)
	}
	if !strings.HasPrefix(text, "/*") {
		return 0
	}
	const mostNested = 16
	for i, depth := 2, 1; i+1 < len(text) && depth <= mostNested; i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	// Block comments nest in WGSL, but saved kernels may count on the first end.
	if end := strings.Index(text[2:], "*/"); end >= 0 {
		return end + 4
	}
	return 0
}

// lexeme is a word, a number or one sign.
type lexeme struct {
	text         string
	offset, line int
	indent       int  // of its line
	first        bool // on its line
	depth        int  // in brackets of any kind
}

var lexemePattern = withNames(`\w+|/\*|\S`)

func lex(code string) []lexeme {
	var all []lexeme
	offset, number, depth := 0, 0, 0
	for line := range strings.Lines(code) {
		number++
		margin := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		indent := len(margin) + 3*strings.Count(margin, "\t")
		for i, at := range lexemePattern.FindAllStringIndex(line, -1) {
			l := lexeme{text: line[at[0]:at[1]], offset: offset + at[0], line: number, indent: indent, first: i == 0}
			if l.closes() {
				depth--
			}
			if l.depth = depth; l.opens() {
				depth++
			}
			all = append(all, l)
		}
		offset += len(line)
	}
	return all
}

var closers = map[string]string{"(": ")", "[": "]", "{": "}"}

func (l lexeme) opens() bool  { return l.text == "(" || l.text == "[" || l.text == "{" }
func (l lexeme) closes() bool { return l.text == ")" || l.text == "]" || l.text == "}" }

func (k *Kernel) faultAt(l lexeme, format string, args ...any) error {
	column := l.offset - k.lineStarts[l.line-1] + 1
	return &Error{Kernel: k.Name, Line: l.line, Column: column, Message: fmt.Sprintf(format, args...)}
}

// checkSyntax refuses nothing that is WGSL.
func (k *Kernel) checkSyntax(all []lexeme) error {
	if i := slices.IndexFunc(all, func(l lexeme) bool { return l.text == "/*" }); i >= 0 {
		return k.faultAt(all[i], "this comment is never closed: a */ is missing")
	}
	if err := k.checkParentheses(all); err != nil {
		return err
	}
	if err := k.checkBraces(all); err != nil {
		return err
	}
	return k.checkSemicolons(all)
}

// checkParentheses checks square brackets too. Neither kind can hold a brace, nor a semicolon but in the head of a for.
func (k *Kernel) checkParentheses(all []lexeme) error {
	var open []int
	for i, l := range all {
		inner := -1
		if len(open) > 0 {
			inner = open[len(open)-1]
		}
		switch l.text {
		case "(", "[":
			open = append(open, i)
		case ")", "]":
			if inner < 0 {
				return k.faultAt(l, "this %s closes nothing: it is one too many, or its opening one is missing", l.text)
			}
			if closers[all[inner].text] != l.text {
				return k.unclosed(all[inner], l)
			}
			open = open[:len(open)-1]
		case ";", "{", "}":
			if inner >= 0 && (l.text != ";" || inner == 0 || all[inner-1].text != "for") {
				return k.unclosed(all[inner], l)
			}
		}
	}
	if len(open) > 0 {
		last := all[open[len(open)-1]]
		return k.faultAt(last, "this %s is never closed: a %s is missing", last.text, closers[last.text])
	}
	return nil
}

func (k *Kernel) unclosed(opener, next lexeme) error {
	const format = "this %s is never closed: a %s is missing before the %s on line %d"
	return k.faultAt(opener, format, opener.text, closers[opener.text], next.text, next.line)
}

// block is an open brace, with the indentation of the statement to which it belongs.
type block struct {
	lexeme
	margin int
}

// checkBraces goes by indentation to say which brace lacks its partner, once their count shows that one does.
func (k *Kernel) checkBraces(all []lexeme) error {
	var open []block
	var missing, extra error // the first sign of each
	margin := 0
	for i, l := range all {
		if i == 0 || l.first && strings.Contains(";{}", all[i-1].text) && l.depth == len(open) {
			margin = l.indent
		}
		if len(open) > 0 && missing == nil {
			missing = k.outdented(open[len(open)-1], l)
		}
		switch l.text {
		case "{":
			open = append(open, block{l, margin})
		case "}":
			if extra == nil && (len(open) == 0 || open[len(open)-1].isNotClosedBy(l)) {
				extra = k.unopened(all[:i], l)
			}
			if len(open) == 0 {
				return extra
			}
			margin, open = open[len(open)-1].margin, open[:len(open)-1]
		}
	}
	if len(open) > 0 && missing == nil {
		return k.faultAt(open[len(open)-1].lexeme, "this { is never closed: a } is missing at the end")
	}
	if len(open) > 0 {
		return missing
	}
	return nil
}

// outdented is an error if a lexeme stands where the block should have ended already.
func (k *Kernel) outdented(b block, l lexeme) error {
	ended := l.first && (l.indent < b.margin || l.indent == b.margin && l.text != "}")
	if ended || l.text == "fn" || l.text == "struct" {
		return k.faultAt(b.lexeme, "this { is never closed: a } is missing before line %d", l.line)
	}
	return nil
}

var startsBlock = []string{"fn", "struct", "if", "else", "for", "while", "loop", "switch"}

// unopened blames the line that stands above a closing brace, if that should have opened a block and does not.
func (k *Kernel) unopened(before []lexeme, closer lexeme) error {
	for i, l := range slices.Backward(before) {
		if !closer.first || !l.first || l.indent > closer.indent {
			continue
		}
		line := before[i:]
		if end := slices.IndexFunc(line, func(next lexeme) bool { return next.line > l.line }); end >= 0 {
			line = line[:end]
		}
		isHead := slices.ContainsFunc(line, func(word lexeme) bool { return slices.Contains(startsBlock, word.text) })
		if last := line[len(line)-1]; isHead && !strings.Contains("{};,(", last.text) {
			return k.faultAt(last, "a { is missing here, for the } on line %d to close", closer.line)
		}
		break
	}
	return k.faultAt(closer, "this } closes nothing: it is one too many, or a { is missing before it")
}

func (b block) isNotClosedBy(l lexeme) bool {
	return l.line != b.line && (!l.first || l.indent > b.margin)
}

var (
	endsInSemicolon = []string{"override", "const", "var", "alias", "enable", "requires", "const_assert"}
	startsAnother   = append([]string{"fn", "struct", "@"}, endsInSemicolon...)
)

// checkSemicolons covers the declarations outside functions, which the host reads before any compiler does.
func (k *Kernel) checkSemicolons(all []lexeme) error {
	declaring := ""
	for i, l := range all {
		switch {
		case l.depth > 0:
		case l.text == ";":
			declaring = ""
		case declaring != "" && slices.Contains(startsAnother, l.text):
			return k.faultAt(all[i-1], "expected ';' at the end of this %s", declaring)
		case slices.Contains(endsInSemicolon, l.text) && (i == 0 || all[i-1].text != "fn"):
			declaring = l.text
		}
	}
	if declaring != "" {
		return k.faultAt(all[len(all)-1], "expected ';' at the end of this %s", declaring)
	}
	return nil
}
