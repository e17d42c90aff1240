package shader

import (
	"cmp"
	"fmt"
	"go/constant"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// declared is a module's override or const. Its value is nil if it has none that the host can read.
type declared struct {
	named
	kind       string // "u32", "i32", "f32", "f16" or "bool"; may be empty
	override   bool
	hasDefault bool
	start, end int
}

var (
	constantLine = withNames(`(?:(?:@\s*id\s*\([^()@]*\)\s*)?\b(override)|\bconst)\s+(\w+)\s*(?::\s*(\w+)\s*)?(?:=([^;]*))?;`)
	overrideHead = regexp.MustCompile(`^(?:@[^)]*\))?\s*override`)
	suffixedKind = regexp.MustCompile(`^-?[0-9][0-9.]*([hi])$`)
)

// readConstants finds those that are declared outside functions.
func (k *Kernel) readConstants(lexemes []lexeme) error {
	outside, read := map[int]bool{}, 0
	for _, l := range lexemes {
		outside[l.offset] = l.depth == 0
	}
	for _, at := range constantLine.FindAllStringSubmatchIndex(k.code, -1) {
		if !outside[at[0]] && k.code[at[0]-1] != '\n' {
			continue
		}
		c := declared{named: named{name: k.code[at[4]:at[5]], line: k.line(at[4])}, override: at[2] >= 0, start: at[0], end: at[1]}
		if at[6] >= 0 {
			c.kind = k.code[at[6]:at[7]]
			c.kind = cmp.Or(strings.TrimSpace(k.types[c.kind]), c.kind)
		}
		if c.hasDefault = at[8] >= 0; c.hasDefault {
			c.value, _ = ParseExpression(k.code[at[8]:at[9]]) // what the host cannot read is left to the driver
		}
		if c.kind == "" && c.value != nil {
			c.kind = impliedKind(c.value)
		}
		if c.override && c.kind != "" && !scalarType.MatchString(c.kind) {
			return k.fault(c.line, "an override is a u32, an i32, an f32, an f16 or a bool, not a %s", c.kind)
		}
		k.constants = append(k.constants, c)
	}
	for _, l := range lexemes {
		for read < len(k.constants) && k.constants[read].end <= l.offset {
			read++
		}
		if l.text == "override" && (read == len(k.constants) || l.offset < k.constants[read].start) {
			return k.faultAt(l, "an override is declared as in `override LANES: u32 = 64;`")
		}
	}
	return nil
}

// impliedKind is the type of a constant that states none, where its default rules out u32. So 0.5 may be set to 2.
func impliedKind(initial *Expression) string {
	if suffix := suffixedKind.FindStringSubmatch(initial.text); suffix != nil {
		return shortScalars[suffix[1]]
	}
	switch value, err := initial.Value(); {
	case err != nil:
	case isFloat(value):
		return "f32"
	case Number(value) < 0:
		return "i32"
	}
	return ""
}

var unsignedSign = regexp.MustCompile(`[0-9a-fA-F]u\b|\bu32\b`)

// fixer settles a module's constants, each after those that its default names.
type fixer struct {
	*Module
	byName   map[string]declared
	settled  map[string]bool
	unsigned map[string]bool   // by WGSL's rules
	literals map[string]string // of the overrides whose values the host knows
}

func (f *fixer) settle(c declared) error {
	if f.settled[c.name] {
		return nil
	}
	f.settled[c.name] = true
	if err := f.settleNamed(c); err != nil {
		return err
	}
	value := f.Values[c.name]
	if !c.override {
		value = nil
	}
	if value == nil && c.value != nil {
		value, _ = c.value.Value(f.Values) // the driver may still make sense of it
	}
	k := f.Kernel
	switch {
	case value != nil && c.override:
		if c.kind == "" && k.signedOverrides && value.Kind() == constant.Int && !f.unsigned[c.name] {
			c.kind = "i32"
		}
		literal, typed, ok := convert(value, c.kind)
		if !ok {
			return k.fault(c.line, "%s is a %s, and cannot be %v", c.name, cmp.Or(c.kind, "u32"), value)
		}
		f.Values[c.name], f.literals[c.name] = typed, literal
	case value != nil && (c.kind == "f32" || c.kind == "f16"):
		f.Values[c.name] = constant.MakeFloat64(Number(value))
	case value != nil:
		f.Values[c.name] = value
	case c.override && !c.hasDefault:
		supplied := strings.Join(slices.Sorted(maps.Keys(f.Values)), ", ")
		return k.fault(c.line, "%s has no value: give it a default or set it. The host supplies %s", c.name, supplied)
	}
	return nil
}

// settleNamed settles the constants that one's default names, from which its type may follow.
func (f *fixer) settleNamed(c declared) error {
	if f.unsigned[c.name] = c.kind == "u32"; c.value == nil {
		return nil
	}
	unsigned := unsignedSign.MatchString(c.value.text)
	for _, name := range c.value.names() {
		if other, ok := f.byName[name]; ok {
			if err := f.settle(other); err != nil {
				return err
			}
			unsigned = unsigned || f.unsigned[name]
		}
	}
	if c.kind == "" {
		f.unsigned[c.name] = unsigned
	}
	return nil
}

// fixConstants gives the kernel's code with a const for each override.
func (m *Module) fixConstants() (string, error) {
	k := m.Kernel
	f := &fixer{
		Module: m, byName: map[string]declared{}, literals: map[string]string{},
		settled: map[string]bool{}, unsigned: map[string]bool{},
	}
	for _, c := range k.constants {
		f.byName[c.name] = c
	}
	var code strings.Builder
	done := 0
	for _, c := range k.constants {
		if err := f.settle(c); err != nil {
			return "", err
		}
		if !c.override {
			continue
		}
		text := k.code[c.start:c.end]
		if literal, known := f.literals[c.name]; known {
			text = fmt.Sprintf("const %s = %s;%s", c.name, literal, strings.Repeat("\n", strings.Count(text, "\n")))
		} else {
			head := overrideHead.FindString(text)
			text = "const" + strings.TrimPrefix(spaces(head), "     ") + text[len(head):]
		}
		code.WriteString(k.code[done:c.start] + text)
		done = c.end
	}
	return code.String() + k.code[done:], nil
}

// convert gives a value as a WGSL literal of that type, and as the host should then see it.
func convert(value constant.Value, kind string) (literal string, typed constant.Value, ok bool) {
	if kind == "" {
		kind = map[constant.Kind]string{constant.Bool: "bool", constant.Int: "u32", constant.Float: "f32"}[value.Kind()]
	}
	number := Number(value)
	float := constant.ToFloat(constant.MakeFloat64(number))
	switch kind {
	case "bool":
		return strconv.FormatBool(number != 0), Of(number != 0), number == 0 || number == 1
	case "f32":
		return strconv.FormatFloat(number, 'e', -1, 32) + "f", float, math.Abs(number) <= math.MaxFloat32
	case "f16":
		const mostHalf = 65504
		return "f16(" + strconv.FormatFloat(number, 'e', -1, 32) + ")", float, math.Abs(number) <= mostHalf
	case "u32":
		return fmt.Sprintf("%.0fu", number), Of(number), number == float64(uint32(number))
	case "i32":
		return fmt.Sprintf("%.0fi", number), Of(number), number == float64(int32(number))
	}
	return "", nil, false
}
