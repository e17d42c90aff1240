package doppler

import "github.com/dopplernb/dopplernb/bindings/internal/csvfile"

// CSV is the columns of a file, by the names in its header. Letter case in a name does not matter.
type CSV struct{ sheet *csvfile.Sheet }

// ReadCSV reads a file whose first row names its columns: ReadCSV("reviews.csv").Strings("text").
// Commas, semicolons or tabs part the fields, and blank rows are skipped.
func ReadCSV(file string) *CSV { return &CSV{must(csvfile.Read(file))} }

// Names returns the columns' names, in order.
func (c *CSV) Names() []string { return c.sheet.Names() }

// Strings returns a column's text, with any spaces around it. It drops the apostrophe that a saved Table
// has before text such as "=" or "-".
func (c *CSV) Strings(name string) []string { return must(c.sheet.Strings(name)) }

// Floats returns a column of numbers, which have a point before any decimals. TensorFromFloats makes a tensor of them.
func (c *CSV) Floats(name string) []float64 { return must(c.sheet.Floats(name)) }

// Ints returns a column of whole numbers.
func (c *CSV) Ints(name string) []int { return must(c.sheet.Ints(name)) }

// String gives the file, its number of rows and its columns' names.
func (c *CSV) String() string { return c.sheet.String() }
