package jinja

import (
	"slices"
	"strings"
	"unicode"
)

// flow says how a statement ended.
type flow int

const (
	onward flow = iota
	breakLoop
	continueLoop
)

type statement func(*scope) flow

type parser struct {
	scanner
	depth int
}

func (p *parser) next() token {
	t := p.tokens[0]
	if p.line = t.line; t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// sees reports whether the next token is one of these words.
func (p *parser) sees(words ...string) bool {
	return p.tokens[0].kind == wordToken && slices.Contains(words, p.tokens[0].text)
}

// seesSecond reports whether the token after the next is this word.
func (p *parser) seesSecond(word string) bool {
	return len(p.tokens) > 1 && p.tokens[1].kind == wordToken && p.tokens[1].text == word
}

func (p *parser) accept(word string) bool {
	found := p.sees(word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		fail("expected %s but found %s", word, p.next().text)
	}
}

func (t token) isName() bool {
	return t.kind == wordToken && (t.text[0] == '_' || unicode.IsLetter([]rune(t.text)[0]))
}

func (p *parser) name() string {
	t := p.next()
	if !t.isName() {
		fail("expected a name but found %s", t.text)
	}
	return t.text
}

// nest bounds the parser's recursion. Its result is to be deferred.
func (p *parser) nest() func() {
	if p.depth++; p.depth > maxDepth {
		fail("the template nests more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

// block parses up to a tag that starts with one of ends, and returns which. With none, it parses the whole template.
func (p *parser) block(ends ...string) (statement, string) {
	defer p.nest()()
	var body []statement
	var lines []int
	all := func(s *scope) flow {
		s.enter()
		defer s.leave()
		for i, each := range body {
			s.line = lines[i]
			s.step(1)
			if ended := each(s); ended != onward {
				return ended
			}
		}
		return onward
	}
	for {
		t := p.next()
		switch {
		case t.kind == endToken && len(ends) > 0:
			fail("the template ends without {%% %s %%}", ends[len(ends)-1])
		case t.kind == endToken:
			return all, ""
		case t.kind == textToken:
			body = append(body, output(constant(t.text)))
		case t.text == "{{":
			body = append(body, output(p.tuple(p.expression)))
			p.expect("}}")
		case p.sees(ends...):
			return all, p.next().text
		default:
			body = append(body, p.statement())
			p.expect("%}")
		}
		lines = append(lines, t.line)
	}
}

// body parses from the end of an opening tag to the keyword of its closing tag.
func (p *parser) body(ends ...string) (statement, string) {
	p.expect("%}")
	return p.block(ends...)
}

func output(value expression) statement {
	return func(s *scope) flow {
		s.write(s.out, s.text(value(s)))
		return onward
	}
}

func (p *parser) statement() statement {
	switch keyword := p.name(); keyword {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "macro":
		return p.macroStatement()
	case "filter":
		return output(p.filteredBlock(true, "endfilter"))
	case "generation": // transformers' mark around what the assistant says
		return output(p.filteredBlock(false, "endgeneration"))
	case "break":
		return func(*scope) flow { return breakLoop }
	case "continue":
		return func(*scope) flow { return continueLoop }
	default:
		fail("the tag {%% %s %%} is out of place or not supported", keyword)
		return nil
	}
}

func (p *parser) ifStatement() statement {
	defer p.nest()()
	line, condition := p.line, p.tuple(p.or)
	then, end := p.body("elif", "else", "endif")
	otherwise := func(*scope) flow { return onward }
	switch end {
	case "elif":
		otherwise = p.ifStatement()
	case "else":
		otherwise, _ = p.body("endif")
	}
	return func(s *scope) flow {
		if s.line = line; truth(condition(s)) {
			return then(s)
		}
		return otherwise(s)
	}
}

func (p *parser) forStatement() statement {
	assign := p.target()
	p.expect("in")
	source := p.tuple(p.or)
	var condition expression
	if p.accept("if") {
		condition = p.expression()
	}
	body, end := p.body("else", "endfor")
	otherwise := func(*scope) flow { return onward }
	if end == "else" {
		otherwise, _ = p.body("endfor")
	}
	return func(s *scope) flow {
		value := source(s)
		items, ok := sequence(value) // free, since each pass is charged and the loop may end early
		if !ok {
			items = s.items(value)
		}
		if condition != nil {
			trial := s.child()
			items = s.keep(items, func(item any) bool {
				s.step(1)
				assign(trial, item)
				return truth(condition(trial))
			})
		}
		if len(items) == 0 {
			return otherwise(s.child())
		}
		s.repeat(body, assign, items)
		return onward
	}
}

// repeat runs a loop's body for each item. A pass that neither looks at its item nor leaves a trace would only be done
// again, so it is the last. Gemma 4's template needs that to take linear time: for each message it scans all the
// others, and idles once it has found a neighbour.
func (s *scope) repeat(body statement, assign func(*scope, any), items []any) {
	for i, item := range items {
		s.step(8) // a scope costs as much as several operations
		pass, written, changes := s.child(), s.out.Len(), s.changes
		pass.set("loop", &loop{items, i})
		assign(pass, item)
		if body(pass) == breakLoop || !pass.consulted && s.out.Len() == written && s.changes == changes {
			return
		}
	}
}

// target parses what is assigned to: a name, a namespace's attribute, or several to unpack into.
func (p *parser) target() func(*scope, any) {
	defer p.nest()()
	var targets []func(*scope, any)
	for more := true; more; more = p.accept(",") {
		targets = append(targets, p.singleTarget())
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(s *scope, value any) {
		items := s.items(value)
		s.consulted = true // the next item may not unpack
		if s.step(len(targets)); len(items) != len(targets) {
			fail("cannot unpack %d values into %d names", len(items), len(targets))
		}
		for i, assign := range targets {
			assign(s, items[i])
		}
	}
}

func (p *parser) singleTarget() func(*scope, any) {
	if p.accept("(") {
		inner := p.target()
		p.expect(")")
		return inner
	}
	name := p.name()
	if !p.accept(".") {
		return func(s *scope, value any) { s.set(name, value) }
	}
	attribute := p.name()
	return func(s *scope, value any) {
		as[namespace](s.get(name), "a namespace").put(s.run, attribute, value)
		s.changes++
	}
}

func (p *parser) setStatement() statement {
	assign := p.target()
	var value expression
	if p.accept("=") {
		value = p.tuple(p.expression)
	} else {
		value = p.filteredBlock(false, "endset")
	}
	return func(s *scope) flow {
		assign(s, value(s))
		return onward
	}
}

// filteredBlock parses any filters and then a body, whose text goes through them.
func (p *parser) filteredBlock(startsWithFilter bool, end string) expression {
	var body statement
	value := func(s *scope) any { return s.child().capture(body) }
	for ; startsWithFilter || p.accept("|"); startsWithFilter = false {
		value = p.filter(value)
	}
	body, _ = p.body(end)
	return value
}

func (p *parser) macroStatement() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.commaList(")", func() {
		parameter := p.name()
		fallback := constant(undefined(parameter))
		if p.accept("=") {
			fallback = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, fallback)
	})
	body, _ := p.body("endmacro")
	signature := strings.Join(parameters, " ")
	return func(outer *scope) flow {
		outer.allocate(len(outer.variables)+8, bytesPerItem) // the macro keeps its scope alive
		outer.set(name, function(func(r *run, a arguments) any {
			r.step(8 + len(parameters)*(1+len(a.names)))
			inner, line := outer.child(), r.line
			for i, value := range a.bind(signature) {
				if value == absent {
					value = defaults[i](inner)
				}
				inner.set(parameters[i], value)
			}
			text := inner.capture(body)
			r.line = line
			return text
		}))
		return onward
	}
}

// loop is the variable of that name in one pass of a for statement.
type loop struct {
	items []any
	index int
}

func (l *loop) attribute(name string) any {
	left := len(l.items) - l.index
	switch {
	case name == "index":
		return l.index + 1
	case name == "index0":
		return l.index
	case name == "revindex":
		return left
	case name == "revindex0":
		return left - 1
	case name == "length":
		return len(l.items)
	case name == "first":
		return l.index == 0
	case name == "last":
		return left == 1
	case name == "previtem" && l.index > 0:
		return l.items[l.index-1]
	case name == "nextitem" && left > 1:
		return l.items[l.index+1]
	case name == "depth", name == "depth0", name == "cycle", name == "changed":
		fail("loop.%s is not supported", name)
	}
	return undefined("loop." + name)
}
