package jinja

import "strings"

// The functions here parse expressions, from the loosest binding to the tightest.

type expression func(*scope) any

func constant(value any) expression { return func(*scope) any { return value } }

// counted charges an operation for itself and for the size of its result, which the next one may scan.
func counted(operation expression) expression {
	return func(s *scope) any {
		s.enter()
		value := operation(s)
		s.leave()
		if text, ok := value.(string); ok {
			s.step(len(text) / bytesPerStep)
		}
		return value
	}
}

func evaluate(s *scope, expressions []expression) []any {
	s.allocate(len(expressions), bytesPerItem)
	values := make([]any, len(expressions))
	for i, e := range expressions {
		values[i] = e(s)
	}
	return values
}

// commaList calls item for each item up to closer.
func (p *parser) commaList(closer string, item func()) {
	for !p.accept(closer) {
		if item(); !p.sees(closer) {
			p.expect(",")
		}
	}
}

// tuple parses one item, or several with commas between them.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.sees(",") {
		return items[0]
	}
	for p.accept(",") && !p.sees(")", "}}", "%}") {
		items = append(items, item())
	}
	return counted(func(s *scope) any { return tuple(evaluate(s, items)) })
}

func (p *parser) expression() expression {
	defer p.nest()()
	result := p.or()
	for p.accept("if") {
		then, condition, otherwise := result, p.or(), constant(undefined("the missing else"))
		if p.accept("else") {
			otherwise = p.expression()
		}
		result = counted(func(s *scope) any {
			if truth(condition(s)) {
				return then(s)
			}
			return otherwise(s)
		})
	}
	return result
}

func (p *parser) or() expression  { return p.shortCircuit("or", true, p.and) }
func (p *parser) and() expression { return p.shortCircuit("and", false, p.not) }

func (p *parser) shortCircuit(word string, decisive bool, operand func() expression) expression {
	result := operand()
	for p.accept(word) {
		left, right := result, operand()
		result = counted(func(s *scope) any {
			if value := left(s); truth(value) == decisive {
				return value
			}
			return right(s)
		})
	}
	return result
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	return negation(p.not())
}

func negation(operand expression) expression {
	return counted(func(s *scope) any { return !truth(operand(s)) })
}

// comparison parses a chain such as a < b <= c.
func (p *parser) comparison() expression {
	first := p.arithmetic(0)
	var operators []string
	var operands []expression
	for p.sees("==", "!=", "<", "<=", ">", ">=", "in") || p.sees("not") && p.seesSecond("in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		operators, operands = append(operators, operator), append(operands, p.arithmetic(0))
	}
	if operators == nil {
		return first
	}
	return counted(func(s *scope) any {
		left := first(s)
		for i, operator := range operators {
			right := operands[i](s)
			if !s.holds(left, operator, right) {
				return false
			}
			left = right
		}
		return true
	})
}

var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(precedence) {
		return p.filters(p.unary())
	}
	result := p.arithmetic(level + 1)
	for p.sees(precedence[level]...) {
		left, operator := result, p.next().text
		right := p.arithmetic(level + 1)
		result = counted(func(s *scope) any { return s.operate(left(s), operator, right(s)) })
	}
	return result
}

func (p *parser) unary() expression {
	if !p.sees("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	operator := p.next().text
	operand := p.unary()
	return counted(func(s *scope) any { return s.operate(0, operator, operand(s)) })
}

// filters parses the filters and tests that follow a value.
func (p *parser) filters(value expression) expression {
	for {
		switch {
		case p.accept("|"):
			value = p.filter(value)
		case p.accept("is"):
			if p.accept("not") {
				value = negation(p.test(value))
			} else {
				value = p.test(value)
			}
		default:
			return value
		}
	}
}

// filter leaves an unknown name to fail when it is reached, as Jinja does inside a condition.
func (p *parser) filter(value expression) expression {
	name, given := p.name(), p.arguments()
	return counted(func(s *scope) any { return s.filter(name, value(s), given(s)) })
}

func (p *parser) test(value expression) expression {
	name := p.name()
	next := p.tokens[0]
	bare := next.kind != wordToken || p.sees("[", "{") || next.isName() && !p.sees("else", "or", "and", "if")
	given := p.arguments()
	if bare {
		only := p.postfix(p.primary())
		given = func(s *scope) arguments { return arguments{values: []any{only(s)}} }
	}
	return counted(func(s *scope) any { return s.test(name, value(s), given(s).values) })
}

// arguments parses a list in parentheses, if one follows.
func (p *parser) arguments() func(*scope) arguments {
	var parts []func(*scope, *arguments)
	if p.accept("(") {
		p.commaList(")", func() { parts = append(parts, p.argument()) })
	}
	return func(s *scope) arguments {
		s.allocate(len(parts), bytesPerItem)
		var a arguments
		for _, add := range parts {
			add(s, &a)
		}
		return a
	}
}

// argument parses value, name=value, *list or **dictionary.
func (p *parser) argument() func(*scope, *arguments) {
	var name, spread string
	if p.sees("*", "**") {
		spread = p.next().text
	} else if p.seesSecond("=") {
		name = p.name()
		p.next()
	}
	value := p.expression()
	return func(s *scope, a *arguments) {
		switch v := value(s); {
		case name != "":
			a.names, a.named = append(a.names, name), append(a.named, v)
		case spread == "*":
			items := s.items(v)
			s.allocate(len(items), bytesPerItem)
			a.values = append(a.values, items...)
		case spread == "**":
			for _, pair := range s.pairs(as[*dict](v, "a dictionary")) {
				a.names, a.named = append(a.names, asString(pair.(tuple)[0])), append(a.named, pair.(tuple)[1])
			}
		default:
			a.values = append(a.values, v)
		}
	}
}

func (p *parser) postfix(value expression) expression {
	for {
		owner := value
		switch {
		case p.sees("("):
			given := p.arguments()
			value = counted(func(s *scope) any { return as[function](owner(s), "a function")(s.run, given(s)) })
		case p.accept("["):
			value = p.subscript(owner)
			p.expect("]")
		case !p.accept("."):
			return value
		case p.tokens[0].kind == numberToken:
			for index := range strings.SplitSeq(p.next().text, ".") { // a.0.1 scans as a, ".", 0.1
				owner, key := value, parseNumber(index)
				value = counted(func(s *scope) any { return s.item(owner(s), key) })
			}
		default:
			name := p.name()
			value = counted(func(s *scope) any { return s.attribute(owner(s), name) })
		}
	}
}

func (p *parser) subscript(owner expression) expression {
	bound := func() expression {
		if p.sees(":", "]") {
			return constant(nil)
		}
		return p.expression()
	}
	start := bound()
	if !p.accept(":") {
		return counted(func(s *scope) any { return s.item(owner(s), start(s)) })
	}
	stop, stride := bound(), constant(nil)
	if p.accept(":") {
		stride = bound()
	}
	return counted(func(s *scope) any { return s.slice(owner(s), start(s), stop(s), stride(s)) })
}

var literals = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expression {
	t := p.next()
	switch literal, isLiteral := literals[t.text]; {
	case t.kind == stringToken:
		parts := []string{unquote(t.text)}
		for p.tokens[0].kind == stringToken {
			parts = append(parts, unquote(p.next().text))
		}
		return counted(constant(strings.Join(parts, "")))
	case t.kind == numberToken:
		return constant(parseNumber(strings.ReplaceAll(t.text, "_", "")))
	case isLiteral:
		return constant(literal)
	case t.isName():
		return counted(func(s *scope) any { return s.get(t.text) })
	case t.text == "(" && p.accept(")"):
		return constant(tuple{})
	case t.text == "(":
		inner := p.tuple(p.expression)
		p.expect(")")
		return inner
	case t.text == "[":
		var items []expression
		p.commaList("]", func() { items = append(items, p.expression()) })
		return counted(func(s *scope) any { return list(evaluate(s, items)) })
	case t.text == "{":
		return p.dictionary()
	}
	fail("expected a value but found %s", t.text)
	return nil
}

func (p *parser) dictionary() expression {
	var keys, values []expression
	p.commaList("}", func() {
		keys = append(keys, p.expression())
		p.expect(":")
		values = append(values, p.expression())
	})
	return counted(func(s *scope) any {
		d := s.newDict()
		for i, key := range keys {
			d.put(s.run, key(s), values[i](s))
		}
		return d
	})
}
