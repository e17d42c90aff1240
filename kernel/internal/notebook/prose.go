package notebook

import (
	"cmp"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// proseColumns is the widest that text is set, however wide the terminal.
const proseColumns = 100

var (
	markdownLink = regexp.MustCompile(`!?\[([^\]]*)\]\(([^)\s]*)\)`)
	tableRule    = regexp.MustCompile(`^[|:\s-]+$`)
)

// markdown sets a text cell for reading: headings bold, paragraphs wrapped, tables in columns, and the rest as typed.
func (c *Console) markdown(source string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fenced := false
	for line := range strings.SplitSeq(strings.TrimSpace(source), "\n") {
		line = strings.ReplaceAll(line, "\t", "    ")
		plain := markdownLink.ReplaceAllString(line, "$1 ($2)")
		switch {
		case strings.HasPrefix(line, "```"):
			fenced = !fenced
			continue
		case fenced:
			line = "    " + line
		case strings.HasPrefix(line, "#"):
			line = c.styled(bold, plain)
		case strings.HasPrefix(line, "|") && tableRule.MatchString(line):
			continue
		case strings.HasPrefix(line, "|"):
			line = strings.ReplaceAll(strings.Trim(plain, "| "), " | ", "\t")
		default:
			line = wrap(plain, min(proseColumns, cmp.Or(c.columns, proseColumns)))
		}
		_, _ = columns.Write([]byte(line + "\n")) // into memory
	}
	columns.Flush()
	c.write(text.String() + "\n")
}

// wrap breaks a line at spaces.
func wrap(line string, columns int) string {
	var wrapped strings.Builder
	used := 0
	for index, word := range strings.Split(line, " ") {
		length := utf8.RuneCountInString(word)
		switch {
		case index == 0:
		case used+1+length > columns:
			wrapped.WriteByte('\n')
			used = 0
		default:
			wrapped.WriteByte(' ')
			used++
		}
		wrapped.WriteString(word)
		used += length
	}
	return wrapped.String()
}
