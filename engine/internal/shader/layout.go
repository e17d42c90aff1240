package shader

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Layout is where the values of a WGSL type lie in memory. It is a scalar, a run of elements, or a struct.
type Layout struct {
	Size, Alignment int // in bytes; the size leaves out an array whose length is open

	scalar  string  // "f32", "f16", "u32", "i32" or "bool"
	element *Layout // of a vector, a matrix or an array
	count   int     // zero if the length is open
	stride  int
	vector  bool
	members []member
}

type member struct {
	*Layout
	name   string
	offset int
}

var (
	anyConstant = withNames(`\bconst\s+(\w+)\s*(?::[^=;]*)?=([^;]*);`)
	namedType   = withNames(`\balias\s+(\w+)\s*=([^;]*);|\bstruct\s+(\w+)\s*(\{[^}]*\})`)
	scalarType  = regexp.MustCompile(`^(?:[fiu]32|f16|bool)$`)
	atomicType  = regexp.MustCompile(`(?s)^atomic\s*<(.*)>$`)
	vectorType  = regexp.MustCompile(`(?s)^(?:mat([234])x|vec)([234])(?:([fiuh])|\s*<(.*)>)$`)
	arrayType   = regexp.MustCompile(`(?s)^array\s*<(.*)>$`)
	rightShift  = regexp.MustCompile(`>>(\s*[\w(])`)
	memberHead  = withNames(`(?s)^(.*?)(\w+)\s*:(.*)$`)
	layoutMark  = regexp.MustCompile(`(?s)^\s*(align|size)\s*\((.*)\)\s*$`)

	shortScalars = map[string]string{"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
)

// layouts works out a module's types by WGSL's rules.
type layouts struct {
	texts  map[string]string // what each constant, alias and struct is declared as
	values Values            // the constants met so far
	known  map[string]*Layout
}

func newLayouts(source string) *layouts {
	l := &layouts{texts: map[string]string{}, values: Values{}, known: map[string]*Layout{}}
	for _, match := range anyConstant.FindAllStringSubmatch(source, -1) {
		l.texts[match[1]] = match[2]
	}
	for _, match := range namedType.FindAllStringSubmatch(source, -1) {
		l.texts[match[1]+match[3]] = match[2] + match[4]
	}
	return l
}

const (
	mostNesting = 64
	huge        = 1 << 30 // past any limit, and far from overflowing
)

var errCircular = errors.New("it is declared in terms of itself")

func (l *layouts) of(name string, nesting int) (*Layout, error) {
	if nesting > mostNesting {
		return nil, errCircular
	}
	name = strings.TrimSpace(name)
	if l.known[name] == nil {
		layout, err := l.read(name, nesting+1)
		if err != nil {
			return nil, err
		}
		l.known[name] = layout
	}
	return l.known[name], nil
}

func (l *layouts) read(name string, nesting int) (*Layout, error) {
	vector, array := vectorType.FindStringSubmatch(name), arrayType.FindStringSubmatch(name)
	switch atomic := atomicType.FindStringSubmatch(name); {
	case name == "f16":
		return &Layout{Size: 2, Alignment: 2, scalar: name}, nil
	case scalarType.MatchString(name):
		return &Layout{Size: 4, Alignment: 4, scalar: name}, nil
	case atomic != nil:
		return l.of(atomic[1], nesting)
	case vector != nil:
		return l.ofVector(vector[1], vector[2], cmp.Or(shortScalars[vector[3]], vector[4]), nesting)
	case array != nil:
		return l.ofArray(listed(array[1]), nesting)
	case strings.HasPrefix(name, "{"):
		return l.ofStruct(listed(strings.Trim(name, "{}")), nesting)
	case l.texts[name] != "":
		return l.of(l.texts[name], nesting)
	}
	return nil, fmt.Errorf("%s is no plain type", name)
}

// ofVector gives a matrix if there are columns.
func (l *layouts) ofVector(columns, rows, scalar string, nesting int) (*Layout, error) {
	element, err := l.of(scalar, nesting)
	if err != nil {
		return nil, err
	}
	if element.scalar == "" {
		return nil, fmt.Errorf("a vector cannot hold %s", scalar)
	}
	length, _ := strconv.Atoi(rows)
	vector := repeated(element, length)
	vector.Alignment, vector.vector = element.Size*padded(length, 2), true
	if count, err := strconv.Atoi(columns); err == nil {
		return repeated(vector, count), nil
	}
	return vector, nil
}

func repeated(element *Layout, count int) *Layout {
	stride := padded(element.Size, element.Alignment)
	size := min(min(count, huge)*stride, huge)
	return &Layout{Size: size, Alignment: element.Alignment, element: element, count: count, stride: stride}
}

func (l *layouts) ofArray(parts []string, nesting int) (*Layout, error) {
	if len(parts) > 2 {
		return nil, errors.New("an array has a type and a length")
	}
	element, err := l.of(parts[0], nesting)
	if err != nil {
		return nil, err
	}
	if element.open() != nil {
		return nil, errors.New("an array's elements need a fixed size")
	}
	count := 0
	if len(parts) == 2 {
		if count, err = l.count(parts[1], nesting); err != nil {
			return nil, err
		}
	}
	return repeated(element, count), nil
}

func (l *layouts) ofStruct(members []string, nesting int) (*Layout, error) {
	s := &Layout{Alignment: 1}
	for _, text := range members {
		parts := memberHead.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%q is not a name and a type", strings.TrimSpace(text))
		}
		own, err := l.of(parts[3], nesting)
		if err != nil {
			return nil, err
		}
		marks := map[string]int{"align": own.Alignment, "size": own.Size}
		for attribute := range strings.SplitSeq(parts[1], "@") {
			if mark := layoutMark.FindStringSubmatch(attribute); mark != nil {
				if marks[mark[1]], err = l.count(mark[2], nesting); err != nil {
					return nil, err
				}
			}
		}
		offset := padded(s.Size, marks["align"])
		s.members = append(s.members, member{Layout: own, name: parts[2], offset: offset})
		s.Size, s.Alignment = min(offset+max(marks["size"], own.Size), huge), max(s.Alignment, marks["align"])
	}
	if s.open() == nil {
		s.Size = padded(s.Size, s.Alignment)
	}
	return s, nil
}

// open returns the array whose length is the buffer's to decide, or nil.
func (t *Layout) open() *Layout {
	switch {
	case t.members != nil:
		return t.members[len(t.members)-1].open()
	case t.element != nil && t.count == 0:
		return t
	}
	return nil
}

// count works out a length, a size or an alignment.
func (l *layouts) count(text string, nesting int) (int, error) {
	expression, err := l.expression(text, nesting)
	if err != nil {
		return 0, err
	}
	count, err := expression.Count(l.values)
	if err == nil && count == 0 {
		err = fmt.Errorf("%s is 0, but must be at least 1", expression)
	}
	return min(count, huge), err
}

// expression reads one, and works out the constants that it names.
func (l *layouts) expression(text string, nesting int) (*Expression, error) {
	if nesting > mostNesting {
		return nil, errCircular
	}
	for _, word := range identifier.FindAllString(text, -1) {
		if l.values[word] != nil || l.texts[word] == "" {
			continue
		}
		inner, err := l.expression(l.texts[word], nesting+1)
		if err == nil {
			l.values[word], err = inner.Value(l.values)
		}
		if err != nil {
			return nil, err
		}
	}
	return ParseExpression(text)
}

// listed cuts a list of types and lengths at its commas, of which the last may end it.
func listed(text string) []string {
	// Shifts are hidden meanwhile, or they would count as brackets. Unlike two brackets, one to the right has an operand after it.
	hidden := rightShift.ReplaceAllString(strings.ReplaceAll(text, "<<", "«"), "»$1")
	parts := splitTop(strings.TrimSuffix(strings.TrimSpace(hidden), ","), "(<", ")>")
	for i := range parts {
		parts[i] = strings.NewReplacer("«", "<<", "»", ">>").Replace(parts[i])
	}
	return parts
}

func padded(size, alignment int) int { return (size + alignment - 1) / alignment * alignment }
