// Package doctags turns DocTags, the markup in which Granite-Docling and SmolDocling describe a page, into Markdown.
//
// Its input comes from a model, so it may stop anywhere or be malformed. No text is lost for that, and none becomes markup.
package doctags

import (
	"regexp"
	"strconv"
	"strings"
)

// tag matches those of DocTags alone, so that a page's own angle brackets stay text.
var tag = regexp.MustCompile(`<(/?)(doctag|title|section_header_level_[1-9]|text|paragraph|caption|footnote|reference|` +
	`page_header|page_footer|page_break|formula|code|_[\w+#]+_|picture|chart|logo|other|\w+_chart|` +
	`(?:un)?ordered_list|list_item|checkbox_(?:un)?selected|form|key_value_region|inline|` +
	`otsl|[feulx]cel|[cr]hed|srow|nl|loc_\d+|end_of_utterance|\|end_of_text\|)>`)

// writer builds the blocks of a document.
type writer struct {
	blocks []string
	kind   string // of the block being read
	text   strings.Builder

	language string
	lists    []int      // for each open list, the number of its next item, or zero if it has bullets
	tight    bool       // the last block was an item of a list that is still open
	table    [][]string // finished rows, and then the one being read; nil outside a table
}

// Markdown converts a page. Positions are dropped, a picture becomes a note, and a merged cell leaves empty ones.
func Markdown(source string) string {
	w, from := &writer{}, 0
	for _, match := range tag.FindAllStringSubmatchIndex(source, -1) {
		w.text.WriteString(source[from:match[0]])
		w.take(source[match[4]:match[5]], match[3] > match[2])
		from = match[1]
	}
	w.text.WriteString(source[from:])
	w.flush()
	w.endTable()
	return strings.Join(w.blocks, "\n\n")
}

func (w *writer) take(name string, closing bool) {
	if strings.HasPrefix(name, "loc_") {
		return
	}
	if strings.HasPrefix(name, "_") {
		w.language = strings.ToLower(strings.Trim(name, "_"))
		return
	}
	w.flush()
	switch {
	case strings.HasSuffix(name, "ordered_list"):
		w.nest(name == "ordered_list", closing)
	case name == "otsl" || closing && (name == "chart" || name == "picture"):
		w.endTable()
	case closing:
	case name == "nl" && w.table != nil:
		w.table = append(w.table, nil)
	case strings.HasSuffix(name, "cel") || strings.HasSuffix(name, "hed") || name == "srow":
		w.kind = "cell"
	case name == "picture" || name == "chart":
		w.add("*(" + name + ")*")
	case name == "page_break":
		w.add("---")
	default:
		w.kind = name
	}
}

func (w *writer) nest(numbered, closing bool) {
	switch {
	case closing:
		w.lists = w.lists[:max(len(w.lists)-1, 0)]
		w.tight = w.tight && len(w.lists) > 0
	case numbered:
		w.lists = append(w.lists, 1)
	default:
		w.lists = append(w.lists, 0)
	}
}

func (w *writer) add(block string) { w.blocks, w.tight = append(w.blocks, block), false }

// flush ends the block being read.
func (w *writer) flush() {
	kind, raw := w.kind, strings.Trim(w.text.String(), "\n")
	w.kind = ""
	w.text.Reset()
	text := escape(raw)
	switch level, isHeading := strings.CutPrefix(kind, "section_header_level_"); {
	case kind == "cell":
		if w.table == nil {
			w.table = [][]string{nil}
		}
		w.table[len(w.table)-1] = append(w.table[len(w.table)-1], text)
	case text == "":
	case kind == "title":
		w.add("# " + text)
	case isHeading:
		w.add(strings.Repeat("#", min(int(level[0]-'0')+1, 6)) + " " + text)
	case kind == "code":
		fence := "```"
		for strings.Contains(raw, fence) {
			fence += "`"
		}
		w.add(fence + strings.TrimPrefix(w.language, "unknown") + "\n" + raw + "\n" + fence)
		w.language = ""
	case kind == "formula":
		w.add("$$" + inFormula.Replace(strings.Join(strings.Fields(raw), " ")) + "$$")
	case kind == "list_item":
		w.addItem(text)
	case kind == "checkbox_selected":
		w.add("- [x] " + text)
	case kind == "checkbox_unselected":
		w.add("- [ ] " + text)
	default:
		w.add(text)
	}
}

func (w *writer) addItem(text string) {
	marker, depth := "- ", max(len(w.lists)-1, 0)
	if len(w.lists) > 0 && w.lists[depth] > 0 {
		marker = strconv.Itoa(w.lists[depth]) + ". "
		w.lists[depth]++
	}
	item := strings.Repeat("    ", min(depth, 8)) + marker + text
	if w.tight {
		w.blocks[len(w.blocks)-1] += "\n" + item
	} else {
		w.add(item)
	}
	w.tight = true
}

// endTable writes the table, if there is one, with its first row as the header that Markdown needs.
func (w *writer) endTable() {
	columns := 0
	for _, row := range w.table {
		columns = max(columns, len(row))
	}
	var lines []string
	for _, row := range w.table {
		if len(row) == 0 {
			continue
		}
		lines = append(lines, "| "+strings.Join(row, " | ")+" |"+strings.Repeat("  |", columns-len(row)))
		if len(lines) == 1 {
			lines = append(lines, "|"+strings.Repeat("---|", columns))
		}
	}
	if w.table = nil; lines != nil {
		w.add(strings.Join(lines, "\n"))
	}
}

var (
	inText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;",
		`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "#", `\#`, "$", `\$`, "~", `\~`)
	// A viewer with no mathematics shows a formula as Markdown, so it must hold no tag and no link.
	inFormula  = strings.NewReplacer("<", `\lt `, ">", `\gt `, `\$`, `\$`, "$", `\$`, "](", "] (")
	listMarker = regexp.MustCompile(`^(\d*)([-+.)])( |$|-)`)
)

// escape puts text on one line, in a form that Markdown shows as it is.
func escape(text string) string {
	return listMarker.ReplaceAllString(inText.Replace(strings.Join(strings.Fields(text), " ")), `$1\$2$3`)
}
