package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// operate applies an arithmetic operator, with Python's meaning.
func (r *run) operate(left any, operator string, right any) any {
	if operator == "~" {
		return r.join([]any{left, right}, "")
	}
	x, leftIsNumber := toFloat(left)
	y, rightIsNumber := toFloat(right)
	if leftIsNumber && rightIsNumber {
		return calculate(x, operator, y, !is[float64](left) && !is[float64](right))
	}
	if operator == "*" && leftIsNumber {
		left, right = right, left
	}
	text, isText := left.(string)
	items, isSequence := sequence(left)
	switch more, _ := sequence(right); {
	case operator == "+" && isText && is[string](right):
		r.allocate(len(text)+len(asString(right)), 1)
		return text + asString(right)
	case operator == "+" && sameSequenceType(left, right):
		r.allocate(len(items)+len(more), 16)
		return r.like(left, slices.Concat(items, more))
	case operator == "*" && isText:
		r.allocate(asInt(right), len(text))
		return strings.Repeat(text, max(asInt(right), 0))
	case operator == "*" && isSequence:
		r.allocate(asInt(right), 16*len(items))
		return r.like(left, slices.Repeat(items, max(asInt(right), 0)))
	case operator == "%" && isText:
		values, ok := right.(tuple)
		if !ok {
			values = tuple{right}
		}
		return r.percentFormat(text, values)
	}
	fail("cannot apply %s to %s and %s", operator, describe(left), describe(right))
	return nil
}

func sameSequenceType(a, b any) bool {
	return is[list](a) && is[list](b) || is[tuple](a) && is[tuple](b)
}

// calculate works in floats, and refuses a whole number that they cannot hold exactly.
func calculate(x float64, operator string, y float64, whole bool) any {
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		fail("division by zero")
	}
	var result float64
	switch operator {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		return x / y
	case "//":
		result = math.Floor(x / y)
	case "%":
		if result = math.Mod(x, y); result*y < 0 {
			result += y
		}
	case "**":
		result, whole = math.Pow(x, y), whole && y >= 0
	}
	if !whole {
		return result
	}
	if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= 1<<53 {
		fail("arithmetic on whole numbers past 2**53 is not supported")
	}
	return int(result)
}

// holds applies a comparison.
func (r *run) holds(left any, operator string, right any) bool {
	switch operator {
	case "==", "!=":
		return r.equal(left, right) == (operator == "==")
	case "in", "not in":
		return r.contains(right, left) == (operator == "in")
	}
	order := r.compare(left, right)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && strings.HasSuffix(operator, "=")
}

func (r *run) contains(container, item any) bool {
	switch c := container.(type) {
	case string:
		return strings.Contains(c, asString(item))
	case *dict:
		_, found := c.get(item)
		return found
	}
	return slices.ContainsFunc(r.items(container), func(other any) bool { return r.equal(item, other) })
}

func (r *run) equal(left, right any) bool {
	r.enter()
	defer r.leave()
	switch l := left.(type) {
	case undefined:
		return is[undefined](right)
	case list, tuple:
		return sameSequenceType(left, right) && slices.EqualFunc(r.items(left), r.items(right), r.equal)
	case *dict:
		other, ok := right.(*dict)
		return ok && len(l.keys) == len(other.keys) && !slices.ContainsFunc(l.keys, func(key any) bool {
			value, found := other.get(key)
			return !found || !r.equal(l.values[key], value)
		})
	case generator, function:
		return false
	case string:
		r.step(len(l) / bytesPerStep)
	}
	x, leftIsNumber := toFloat(left)
	y, rightIsNumber := toFloat(right)
	return leftIsNumber && rightIsNumber && x == y || left == right
}

func (r *run) compare(left, right any) int {
	r.enter()
	defer r.leave()
	x, leftIsNumber := toFloat(left)
	y, rightIsNumber := toFloat(right)
	switch {
	case leftIsNumber && rightIsNumber:
		return cmp.Compare(x, y)
	case is[string](left) && is[string](right):
		r.step(len(asString(left)) / bytesPerStep)
		return strings.Compare(asString(left), asString(right))
	case sameSequenceType(left, right):
		return slices.CompareFunc(r.items(left), r.items(right), r.compare)
	}
	fail("cannot order %s and %s", describe(left), describe(right))
	return 0
}

var comparisonTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

// test is `value is name(values)`.
func (r *run) test(name string, value any, values []any) bool {
	other := func() any { return arguments{values: values}.bind("other")[0] }
	if operator, ok := comparisonTests[name]; ok {
		return r.holds(value, operator, other())
	}
	switch name {
	case "defined", "undefined":
		return is[undefined](value) == (name == "undefined")
	case "none", "true", "false":
		return value == literals[name]
	case "sameas":
		if singleton := other(); singleton == nil || is[bool](singleton) {
			return value == singleton
		}
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value)
	case "float":
		return is[float64](value)
	case "number":
		_, ok := toFloat(value)
		return ok
	case "string":
		return is[string](value)
	case "mapping":
		return is[*dict](value)
	case "sequence", "iterable":
		_, ok := length(value)
		return ok || name == "iterable" && is[generator](value)
	case "callable":
		return is[function](value) || is[undefined](value)
	case "even", "odd":
		return truth(r.operate(value, "%", 2)) == (name == "odd")
	case "divisibleby":
		return !truth(r.operate(value, "%", other()))
	}
	fail("the test %q is not supported, or not with this argument", name)
	return false
}
