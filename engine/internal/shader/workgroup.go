package shader

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	workgroupLine = regexp.MustCompile(`var\s*<\s*workgroup\s*>\s*(\w+)\s*:\s*([^;]*);`)
	anyConstant   = regexp.MustCompile(`\bconst\s+(\w+)\s*(?::[^=;]*)?=([^;]*);`)
	namedType     = regexp.MustCompile(`\balias\s+(\w+)\s*=([^;]*);|\bstruct\s+(\w+)\s*(\{[^}]*\})`)
	scalarType    = regexp.MustCompile(`^(?:[fiu]32|bool|atomic\s*<.*)$`)
	vectorType    = regexp.MustCompile(`^(?:mat([234])x|vec)([234])(?:[fiu]$|\s*<)`)
	arrayType     = regexp.MustCompile(`(?s)^array\s*<(.*)>$`)
	rightShift    = regexp.MustCompile(`>>(\s*[\w(])`)
	layoutMark    = regexp.MustCompile(`@(?:align|size)\b`)
)

// workgroupBytes adds up the workgroup variables of a finished module, the library's too.
// The WebGPU library does not check them, and a launch that has too many loses the device.
func (k *Kernel) workgroupBytes(source string) (int, error) {
	variables := workgroupLine.FindAllStringSubmatchIndex(source, -1)
	if variables == nil {
		return 0, nil
	}
	l := &layouts{texts: map[string]string{}, values: Values{}}
	for _, match := range anyConstant.FindAllStringSubmatch(source, -1) {
		l.texts[match[1]] = match[2]
	}
	for _, match := range namedType.FindAllStringSubmatch(source, -1) {
		l.texts[match[1]+match[3]] = match[2] + match[4]
	}
	total := 0
	for _, at := range variables {
		size, _, err := l.of(source[at[4]:at[5]], 0)
		if err != nil {
			line := 1 + strings.Count(source[:at[0]], "\n")
			if line > k.line(len(k.Source)) {
				line = 0
			}
			return 0, k.fault(line, "the size of %s must be known, to see whether it fits in workgroup memory: %v", source[at[2]:at[3]], err)
		}
		total += size
	}
	return total, nil
}

// layouts works out sizes by WGSL's rules.
type layouts struct {
	texts  map[string]string // what each constant, alias and struct is declared as
	values Values            // the constants met so far
}

const mostNesting = 64

var errCircular = errors.New("it is declared in terms of itself")

func (l *layouts) of(name string, nesting int) (size, alignment int, err error) {
	if nesting > mostNesting {
		return 0, 0, errCircular
	}
	name = strings.TrimSpace(name)
	vector, array := vectorType.FindStringSubmatch(name), arrayType.FindStringSubmatch(name)
	switch {
	case scalarType.MatchString(name):
		return 4, 4, nil
	case vector != nil:
		length, _ := strconv.Atoi(vector[2])
		columns, _ := strconv.Atoi(vector[1])
		alignment = 4 * padded(length, 2)
		return max(4*length, columns*alignment), alignment, nil
	case array != nil:
		return l.ofArray(listed(array[1]), nesting)
	case strings.HasPrefix(name, "{") && !layoutMark.MatchString(name):
		return l.ofStruct(listed(strings.Trim(name, "{}")), nesting)
	case l.texts[name] != "":
		return l.of(l.texts[name], nesting+1)
	}
	return 0, 0, fmt.Errorf("%s is no plain type", name)
}

func (l *layouts) ofArray(parts []string, nesting int) (size, alignment int, err error) {
	if len(parts) != 2 {
		return 0, 0, errors.New("an array needs a type and a length")
	}
	length, err := l.expression(parts[1], nesting)
	if err != nil {
		return 0, 0, err
	}
	count, err := length.Count(l.values)
	if err != nil {
		return 0, 0, err
	}
	size, alignment, err = l.of(parts[0], nesting+1)
	const huge = 1 << 30 // past any limit, and far from overflowing
	return min(min(count, huge)*padded(size, max(alignment, 1)), huge), alignment, err
}

func (l *layouts) ofStruct(members []string, nesting int) (size, alignment int, err error) {
	alignment = 4
	for _, member := range members {
		_, kind, _ := strings.Cut(member, ":")
		ownSize, ownAlignment, err := l.of(kind, nesting+1)
		if err != nil {
			return 0, 0, err
		}
		size, alignment = padded(size, ownAlignment)+ownSize, max(alignment, ownAlignment)
	}
	return padded(size, alignment), alignment, nil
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
