package shader

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	unrollMark  = regexp.MustCompile(`@\s*unroll\b`)
	countedLoop = regexp.MustCompile(
		`^@\s*unroll\s+for\s*\(\s*var\s+(\w+)\s*=\s*0u\s*;\s*(\w+)\s*<\s*([^;]+);\s*(\w+)\s*\+\+\s*\)\s*\{`)
	leavesLoop = regexp.MustCompile(`\b(?:break|continue)\b`)
)

// mostUnrolled is the most bytes of source that unrolling may give.
const mostUnrolled = 1 << 20

// unroll writes out each loop that is marked @unroll. An array stays in registers only if its indices are constants,
// and drivers unroll no loop that has a barrier. Later turns share the last line of the first, so lines keep their numbers:
// they have lineBreak where a line of theirs ended, or if that is empty, as little space as can be.
func (k *Kernel) unroll(code, lineBreak string) (string, error) {
	if !strings.Contains(code, "unroll") {
		return code, nil
	}
	return k.unrollFrom(code, lineBreak, 1, newLayouts(code))
}

// unrollFrom works on code that starts at a line.
func (k *Kernel) unrollFrom(code, lineBreak string, line int, constants *layouts) (string, error) {
	var out strings.Builder
	for {
		mark := unrollMark.FindStringIndex(code)
		if mark == nil {
			return out.String() + code, nil
		}
		out.WriteString(code[:mark[0]])
		line += strings.Count(code[:mark[0]], "\n")
		code = code[mark[0]:]
		head := countedLoop.FindStringSubmatch(code)
		if head == nil || head[1] != head[2] || head[1] != head[4] {
			return "", k.faultWithin(line, `@unroll takes a loop of the form "for (var i = 0u; i < N; i++) {"`)
		}
		end := closingBrace(code, len(head[0]))
		headLines := strings.Count(head[0], "\n")
		body, err := k.unrollFrom(code[len(head[0]):end], lineBreak, line+headLines, constants)
		if err != nil {
			return "", err
		}
		turns, err := constants.turns(head[3])
		switch {
		case err != nil:
			return "", k.faultWithin(line, "@unroll needs a bound that is known before compiling: %v", err)
		case leavesLoop.MatchString(body):
			return "", k.faultWithin(line, "a loop with @unroll cannot hold a break or a continue")
		case turns > mostUnrolled || out.Len()+turns*(len(body)+32) > mostUnrolled:
			return "", k.faultWithin(line, "%d turns of this loop come to more than a megabyte of source", turns)
		}
		out.WriteString(strings.Repeat("\n", headLines) + writtenOut(head[1], body, lineBreak, turns))
		line += strings.Count(code[:end], "\n")
		code = code[min(end+1, len(code)):]
	}
}

func writtenOut(counter, body, lineBreak string, turns int) string {
	if turns == 0 {
		return strings.Repeat("\n", strings.Count(body, "\n"))
	}
	later := " " + strings.Join(strings.Fields(body), " ") + " "
	if lineBreak != "" {
		later = strings.ReplaceAll(body, "\n", lineBreak)
	}
	var out strings.Builder
	for turn := range turns {
		fmt.Fprintf(&out, "{ let %s = %du;%s}", counter, turn, body)
		body = later
	}
	return out.String()
}

// closingBrace finds the end of the block whose inside starts at an offset.
func closingBrace(code string, offset int) int {
	for depth := 1; offset < len(code); offset++ {
		switch code[offset] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return offset
			}
		}
	}
	return offset
}

func (l *layouts) turns(bound string) (int, error) {
	expression, err := l.expression(bound, 0)
	if err != nil {
		return 0, err
	}
	return expression.Count(l.values)
}

// faultWithin is fault for a line of a linked module, which is blamed only if it is the kernel's own.
func (k *Kernel) faultWithin(line int, format string, args ...any) error {
	if line > k.lastLine() {
		line = 0
	}
	return k.fault(line, format, args...)
}
