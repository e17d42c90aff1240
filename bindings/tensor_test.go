package bindings

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProbeFromOneCSVFileToAnother(t *testing.T) {
	n := newNotebook(t, "cpu")
	folder := n.output(`fmt.Print(folder)`)
	const data = "\uFEFFText;Size;Label\r\n=A1;0.5;-1\r\nb, c;-1.5;3\r\n"
	require.NoError(t, os.WriteFile(filepath.Join(folder, "in.csv"), []byte(data), 0o600))
	n.output(`data := doppler.ReadCSV(folder + "/in.csv")
		x := doppler.TensorFromFloats(data.Floats("size"), -1, 1)
		w := x.LeastSquares(doppler.TensorFromInts(data.Ints("label")))
		fit := doppler.Einsum("ef,f->e", x, w)
		signs := doppler.Where(fit.Greater(0), 1, -1).Ints()
		var rows [][]any
		for i, text := range data.Strings("text") {
			rows = append(rows, []any{text, signs[i], fit.At(i) / 3})
		}
		doppler.Table([]string{"text", "sign", "+third"}, rows).Save(folder + "/out.csv")`)
	saved, err := os.ReadFile(filepath.Join(folder, "out.csv"))
	require.NoError(t, err)
	assert.Equal(t, "text,sign,'+third\n'=A1,-1,-0.33333334\n\"b, c\",1,1\n", string(saved))
	assert.Contains(t, n.output(`data`), `2 rows of ["Text" "Size" "Label"]`)

	_, err = n.run(`data.Ints("text")`)
	assert.ErrorContains(t, err, `line 2 has "=A1" in column "text"`)
	_, err = n.run(`doppler.Draw(x).Save(folder + "/x.csv")`)
	assert.ErrorContains(t, err, "only a Table saves as CSV")
}
