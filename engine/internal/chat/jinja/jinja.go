// Package jinja renders Jinja templates as transformers does for chats: in Jinja's immutable
// sandbox, with trim_blocks and lstrip_blocks, loop controls, and Python's tojson.
//
// A template comes with a downloaded model, so rendering is bounded in steps, memory and depth.
// What Jinja would refuse is refused here, and so, by name, is what this package lacks: a prompt
// that differs silently is worse than none. Go's Jinja libraries do neither.
//
// The parser turns a template straight into closures. Inside the package a failure is a
// panic with a failure value, which Parse and Render return as an error.
package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// The limits of one template and of one rendering.
const (
	maxSource = 1 << 20
	maxSteps  = 10_000_000 // each is one operation, or bytesPerStep bytes scanned
	maxMemory = 256 << 20  // in all the strings and lists that are ever made
	maxDepth  = 500        // of expressions, blocks and macro calls
	// maxTime catches any template whose steps are slower than they are counted.
	maxTime = 10 * time.Second

	stepsPerClockReading = 256
	bytesPerStep         = 32
	bytesPerItem         = 48
)

// Template is a parsed template, safe for concurrent use.
type Template struct{ body statement }

type failure string

func fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

// catch, when deferred, turns a failure into an error about a line.
func catch(err *error, line *int) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %s", *line, caught)
	default:
		panic(caught)
	}
}

// Parse checks a template's syntax.
func Parse(source string) (_ *Template, err error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSource)
	}
	p := &parser{}
	defer catch(&err, &p.line)
	p.scan(source)
	body, _ := p.block()
	return &Template{body}, nil
}

// Render fills the template in. Each variable is seen as its JSON, so a
// struct or a json.RawMessage keeps the order of its keys and a map is sorted.
func (t *Template) Render(variables map[string]any) (string, error) {
	return t.render(&run{start: time.Now()}, variables)
}

func (t *Template) render(r *run, variables map[string]any) (_ string, err error) {
	defer catch(&err, &r.line)
	top := &scope{run: r, out: &strings.Builder{}}
	for name, variable := range variables {
		encoded, err := json.Marshal(variable)
		if err != nil {
			return "", fmt.Errorf("the variable %s: %w", name, err)
		}
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber()
		top.set(name, r.fromJSON(decoder))
	}
	t.body(top)
	return top.out.String(), nil
}

// run is one rendering, and what it has used of its limits.
type run struct {
	line, steps, memory, depth int
	start                      time.Time
	changes                    int // to namespaces
}

func (r *run) step(count int) {
	r.steps += count
	if r.steps > maxSteps || r.steps%stepsPerClockReading < count && time.Since(r.start) > maxTime {
		fail("the template has not finished within %d steps and %v; it may loop for ever", maxSteps, maxTime)
	}
}

// allocate must be called before making count things of so many bytes each.
func (r *run) allocate(count, bytes int) {
	if bytes > 0 && count > (maxMemory-r.memory)/bytes {
		fail("the template needs more than %d MB of memory", maxMemory>>20)
	}
	r.memory += max(count, 0) * bytes
}

// enter counts a step that may recurse. It is paired with leave.
func (r *run) enter() {
	r.step(1)
	if r.depth++; r.depth > maxDepth {
		fail("the template nests or recurses more than %d deep", maxDepth)
	}
}

func (r *run) leave() { r.depth-- }

func (r *run) write(out *strings.Builder, text string) {
	r.allocate(len(text), 2) // a builder grows by doubling
	out.WriteString(text)
}

// scope holds the variables of the template, of one pass of a loop, or of one call of a macro.
type scope struct {
	*run
	out       *strings.Builder
	parent    *scope
	variables map[string]any
	consulted bool // one of the variables has been read
}

func (s *scope) child() *scope { return &scope{run: s.run, out: s.out, parent: s} }

func (s *scope) set(name string, value any) {
	if s.variables == nil {
		s.variables = map[string]any{}
	}
	s.variables[name] = value
}

func (s *scope) get(name string) any {
	for ; s != nil; s = s.parent {
		if value, ok := s.variables[name]; ok {
			s.consulted = true
			return value
		}
	}
	if global, ok := globals[name]; ok {
		return global
	}
	return undefined(name)
}

// capture runs body in s, and returns what it wrote.
func (s *scope) capture(body statement) string {
	s.out = &strings.Builder{}
	body(s)
	return s.out.String()
}
