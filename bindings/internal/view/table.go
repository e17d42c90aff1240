package view

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/bindings/internal/csvfile"
	"github.com/dopplernb/dopplernb/bindings/internal/figure"
)

// Table shows rows of any values. Columns of numbers are aligned to the right.
func Table(header []string, rows [][]any) (*figure.Figure, error) {
	table := figure.Table{Header: slices.Clone(header), Right: make([]bool, len(header))}
	records := [][]string{csvfile.Record(header)}
	for i, row := range rows {
		if len(row) != len(header) {
			return nil, fmt.Errorf("Table: row %d has %d values, but the header has %d names", i, len(row), len(header))
		}
		table.Rows = append(table.Rows, make([]figure.Cell, len(row)))
		records = append(records, csvfile.Record(row))
	}
	for column := range header {
		var floats []float64
		var cells []*figure.Cell
		for i, row := range rows {
			cell := &table.Rows[i][column]
			switch value := row[column]; value.(type) {
			case float32, float64:
				floats, cells, table.Right[column] = append(floats, reflect.ValueOf(value).Float()), append(cells, cell), true
			case int, int64:
				cell.Text, table.Right[column] = fmt.Sprint(value), true
			default:
				cell.Text = fmt.Sprint(value)
			}
		}
		format, digits := columnFormat(floats)
		for i, v := range floats {
			cells[i].Text, cells[i].Key = strconv.FormatFloat(v, format, digits, 64), fmt.Sprint(v)
		}
	}
	content := figure.Content{Records: records}
	if len(rows) > mostRows {
		table.Rows = table.Rows[:mostRows]
		content.Notes = []string{fmt.Sprintf("The first %d of %d rows. A .csv file gets all.", mostRows, len(rows))}
	}
	content.Parts = []figure.Part{table}
	return figure.New(content), nil
}

// columnFormat returns one format for a column, so that its points line up. The largest value gets four
// significant digits and the smallest at least three, in scientific notation if that would be long.
func columnFormat(values []float64) (format byte, digits int) {
	least, greatest, whole := math.Inf(1), 0.0, true
	for _, v := range values {
		if size := math.Abs(v); isFinite(v) && v != 0 {
			least, greatest, whole = min(least, size), max(greatest, size), whole && v == math.Trunc(v)
		}
	}
	switch {
	case least < 1e-4 || greatest >= 1e9:
		return 'e', 2
	case whole:
		return 'f', 0
	}
	return 'f', int(max(3-math.Floor(math.Log10(greatest)), 2-math.Floor(math.Log10(least)), 0))
}
