package csvfile

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func readText(t *testing.T, text string) (*Sheet, error) {
	file := filepath.Join(t.TempDir(), "x.csv")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return Read(file)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNumbersKeepTheirDigitsAndTextIsNoFormula(t *testing.T) {
	assert.Equal(t, []string{"-0.3333333333333333", "0.1", "-1e-09", "-7", "Inf", "-Inf", "NaN", "-2.50"},
		Record([]any{-1.0 / 3, float32(0.1), -1e-9, -7, math.Inf(1), math.Inf(-1), math.NaN(), "-2.50"}))
	assert.Equal(t, []string{"'=1+1", "'+1", "'-1+1", "'@A1", "' =A1", "'\tx", "''=", "'s", "a=b", "\uFFFD"},
		Record([]string{"=1+1", "+1", "-1+1", "@A1", " =A1", "\tx", "'=", "'s", "a=b", "\xe2\x80"}))
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	texts := []string{"=A1", "'=", "-", "-5", "'-5", " Mary", "", "a,b;c\t\"d\"\ne", "é"}
	records := [][]string{Record([]string{"=text", "x"})}
	var numbers []float64
	for i, text := range texts {
		numbers = append(numbers, -math.Pi/float64(i))
		records = append(records, Record([]any{text, numbers[i]}))
	}
	file := filepath.Join(t.TempDir(), "x.csv")
	require.NoError(t, Write(file, records))
	sheet := must(Read(file))
	assert.Equal(t, texts, must(sheet.Strings("=text")))
	assert.Equal(t, numbers, must(sheet.Floats("x")))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "text,label\n\"Café, please\",1\n Mary,-2\n"
	const tabs = "text\tlabel\nCafé, please\t1\n Mary\t-2\n"
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             "\uFEFF" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":            tabs,
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tabs)),
		"semicolons":      "text;label\nCafé, please;1\n Mary;-2",
		"all quoted":      "\"text\";\"label\"\n\"Café, please\";\"1\"\n\" Mary\";\"-2\"\n",
		"case and spaces": "Text , LABEL\n\"Café, please\", 1\n Mary, -2\n",
		"blank rows":      "\n,\n" + clean + ",\n  \n\n",
		"comma in a name": "text;label;cost, net\nCafé, please;1;2\n Mary;-2;3\n",
		"from pandas":     ",text,label\n0,\"Café, please\",1.0\n1, Mary,-2.0\n",
	} {
		t.Run(name, func(t *testing.T) {
			sheet, err := readText(t, text)
			require.NoError(t, err)
			assert.Equal(t, []string{"Café, please", " Mary"}, must(sheet.Strings("text")))
			assert.Equal(t, []int{1, -2}, must(sheet.Ints("label")))
		})
	}
}

func TestOneColumnAndNamesThatDifferInCase(t *testing.T) {
	assert.Equal(t, []string{"a;b", " ", "c,d"}, must(must(readText(t, "text\na;b\n \n\"c,d\"\n")).Strings("text")))
	assert.Equal(t, []int{2}, must(must(readText(t, "k,K\n1,2\n")).Ints("K")))
}

func TestFaultsAreNamed(t *testing.T) {
	for text, message := range map[string]string{
		"":                    "x.csv: it is empty",
		"x,y\n1,caf\xe9\n":    "is not text in UTF-8",
		"\uFEFFx\ncaf\xe9\n":  "is not text in UTF-8",
		"x\x00\n\x001\x00":    "is not text in UTF-8",
		"x,y\r\"1\",2\r":      "its lines end in CR alone",
		"x,y\n1,2\n\n3,4,5\n": `line 4 has 3 fields, but the header "x,y" has 2`,
		"x;y\n1\n":            `line 2 has 1 fields, but the header "x;y" has 2`,
		"x;y;z,w\n1;2,5\n":    `line 2 has 2 fields, but the header "x;y;z,w" has 3`,
		"Results\nx,y\n1,2\n": `the header "Results" has 1: start with the header`,
		"x,y\n1,a \"b\"\n":    "line 2, column 5",
		"x,y;z\n1,2;3\n":      "both ',' and ';' could part its columns",
		"a,b\n1,2\n":          `has no column "x": its first row, the header, has ["a" "b"]`,
		"x,x\n1,2\n":          `more than one column "x"`,
		"x;y\n1,5;2\n":        `line 2 has "1,5" in column "x", not a number such as -1234.5`,
		"x,y\n1,2\n,3\n":      `line 3 has "" in column "x"`,
	} {
		sheet, err := readText(t, text)
		if err == nil {
			_, err = sheet.Floats("x")
		}
		assert.ErrorContains(t, err, message, text)
	}
	_, err := must(readText(t, "x\n1.000\n")).Ints("x")
	assert.ErrorContains(t, err, `line 2 has "1.000" in column "x", not a whole number`)
}
