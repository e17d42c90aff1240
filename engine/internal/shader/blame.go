package shader

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	driverPlace = regexp.MustCompile(`wgsl:(\d+):(\d+)|┌─ [^\n:]*:(\d+):(\d+)`)
	driverNoise = regexp.MustCompile(`(?m)^\s*(?:wgpu\.\(.*?\): Validation Error|Caused by:|In wgpu\w+|note: label.*|` +
		`Shader validation error:|[\d ]*[│┌·].*)\s*$|Shader '[^']*' parsing error: `)
	markedLine = regexp.MustCompile(`(?m)^\s*(\d+) │.*\n\s*│[ │]*\^`)
	lateEnding = regexp.MustCompile("expected ['`][;,]['`]")
	aboutSize  = regexp.MustCompile(`(?i)workgroup.size|invocations`)
	sizeMark   = regexp.MustCompile(`@\s*workgroup_size|@\s*compute`)
)

// plainerWords replace the compiler's numbers for expressions and types, which mean nothing to the user.
var plainerWords = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(?:Entry point \w+ at Compute|Function \[\d+\] '\w+'|Expression \[\d+\]) is invalid: `), ""},
	{regexp.MustCompile(`^(?:In Device::\w+: )?(?:Error matching .*shader requirements against the pipeline: )?`), ""},
	{regexp.MustCompile(`:+ (?:= )?note: `), " "},
	{regexp.MustCompile(`Call to \[\d+\] is invalid`), "a call is invalid"},
	{regexp.MustCompile(`Argument (\d+) value \[\d+\] doesn't match the type \[\d+\]`), "argument $1, counted from 0, has the wrong type"},
	{regexp.MustCompile(`Scalar \{ kind: Float, width: 2 \}`), "f16"},
	{regexp.MustCompile(`Scalar \{ kind: Float, width: 4 \}`), "f32"},
	{regexp.MustCompile(`Scalar \{ kind: Uint, width: 4 \}`), "u32"},
	{regexp.MustCompile(`Scalar \{ kind: Sint, width: 4 \}`), "i32"},
	{regexp.MustCompile(`\[\d+\] \(of type (?:Scalar\((\w+)\)|([^)]*))\)`), "$1$2"},
	{regexp.MustCompile(`can't work with \[\d+\] and \[\d+\]`), "can't work with these two types: convert one, as in u32(i) or f32(n)"},
}

// Blame turns a driver's complaint about the module into an error at the kernel's line.
func (m *Module) Blame(err error) error {
	k, message := m.Kernel, err.Error()
	fault := &Error{Kernel: k.Name}
	if place := driverPlace.FindStringSubmatch(message); place != nil {
		fault.Line, _ = strconv.Atoi(place[1] + place[3])
		fault.Column, _ = strconv.Atoi(place[2] + place[4])
	}
	if fault.Line == 1 {
		fault.Column = max(0, fault.Column-len(enabling(m.Features)))
	}
	if inner := k.innermostLine(message); inner > 0 && inner != fault.Line {
		fault.Line, fault.Column = inner, 0
	}
	var reasons []string
	for line := range strings.Lines(driverNoise.ReplaceAllString(message, "")) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(reasons, line) {
			reasons = append(reasons, line)
		}
	}
	fault.Message = strings.Join(reasons, ": ")
	for _, plainer := range plainerWords {
		fault.Message = plainer.pattern.ReplaceAllString(fault.Message, plainer.with)
	}
	if fault.Line > k.lastLine() {
		fault.Line, fault.Column = 0, 0
	}
	if lateEnding.MatchString(fault.Message) {
		k.backUp(fault)
	}
	if at := sizeMark.FindStringIndex(k.code); fault.Line == 0 && at != nil && len(k.entries) == 1 && aboutSize.MatchString(message) {
		fault.Line = k.line(at[0])
	}
	if at := workgroupLine.FindStringIndex(k.code); fault.Line == 0 && at != nil && strings.Contains(message, "workgroup memory") {
		fault.Line = k.line(at[0])
	}
	return fault
}

// innermostLine finds the last of the kernel's lines that the driver underlined: it names a whole function first, and
// the culprit after.
func (k *Kernel) innermostLine(message string) int {
	for _, mark := range slices.Backward(markedLine.FindAllStringSubmatch(message, -1)) {
		if line, _ := strconv.Atoi(mark[1]); line <= k.lastLine() {
			return line
		}
	}
	return 0
}

// backUp moves the blame for a missing semicolon or comma from the start of a line to the end of the code before it.
func (k *Kernel) backUp(fault *Error) {
	if fault.Line == 0 || fault.Column == 0 {
		return
	}
	start := k.lineStarts[fault.Line-1]
	before := strings.TrimRight(k.code[:min(start+fault.Column-1, len(k.code))], " \t\r\n")
	if before != "" && len(before) < start {
		fault.Line = k.line(len(before))
		fault.Column = len(before) - k.lineStarts[fault.Line-1] + 1
	}
}
