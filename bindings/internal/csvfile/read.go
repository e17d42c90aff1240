package csvfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read reads a file whose first row names its columns. Commas, semicolons or tabs part the fields.
func Read(file string) (*Sheet, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s is not text in UTF-8: save it as \"CSV UTF-8\"", file)
	}
	firstLine, _, _ := strings.Cut(text, "\n")
	if strings.Contains(strings.TrimRight(firstLine, "\r"), "\r") {
		return nil, fmt.Errorf("%s: its lines end in CR alone: save it with LF or CRLF", file)
	}
	rows, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	sheet := &Sheet{file: file, rows: rows[1:]}
	for _, name := range rows[0].fields {
		sheet.names = append(sheet.names, strings.TrimSpace(unguard(name)))
	}
	return sheet, nil
}

type row struct {
	line   int
	fields []string
}

// parse returns the header and the rows, by the one separator that parts the header and fits every row.
func parse(text string) ([]row, error) {
	var fitting []rune
	var result []row
	var failure error
	widest := 1
	for _, separator := range ",;\t" {
		rows, err := split(text, separator)
		switch {
		case len(rows) == 0 || len(rows[0].fields) == 1:
		case err == nil:
			fitting = append(fitting, separator)
			result = rows
		case len(rows[0].fields) > widest:
			failure, widest = err, len(rows[0].fields)
		}
	}
	switch {
	case len(fitting) > 1:
		return nil, fmt.Errorf("both %q and %q could part its columns: put the header's names in quotes",
			fitting[0], fitting[1])
	case len(fitting) == 1 && len(result[0].fields) >= widest:
		return result, nil
	case failure != nil:
		return nil, failure
	}
	return split(text, ',') // it has one column
}

// split returns the rows that are not blank. With an error, it returns those before it.
func split(text string, separator rune) ([]row, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1 // a blank row may have any number
	var rows []row
	for {
		fields, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) && len(rows) == 0:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return rows, fmt.Errorf("%w: put the whole field in quotes, and double those inside it", err)
		case isBlank(fields, rows):
			continue
		}
		line, _ := reader.FieldPos(0)
		if len(rows) > 0 && len(fields) != len(rows[0].fields) {
			return rows, fmt.Errorf("line %d has %d fields, but the header %.60q has %d: "+
				"start with the header, and put text that has a %q in quotes",
				line, len(fields), strings.Join(rows[0].fields, string(separator)), len(rows[0].fields), separator)
		}
		rows = append(rows, row{line, fields})
	}
}

// isBlank reports whether a row has no values. Spaces are one, as a token may be, in a row of the header's width.
func isBlank(fields []string, before []row) bool {
	text := strings.Join(fields, "")
	if len(before) == 0 || len(fields) != len(before[0].fields) {
		text = strings.TrimSpace(text)
	}
	return text == ""
}
