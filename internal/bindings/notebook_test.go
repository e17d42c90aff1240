package bindings

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/internal/kernel/cell"
	"github.com/dopplernb/dopplernb/internal/kernel/display"
	"github.com/dopplernb/dopplernb/internal/kernel/extension"
)

// tinyModel has two layers and a token for each character. Beside it is what transformers computes for one prompt.
const tinyModel = "../../engine/internal/arch/testdata/models/llama"

// notebook is the kernel's side of the extension: it runs real cells, and collects what they show.
type notebook struct {
	extension.Host
	*cell.Session
	t         *testing.T
	extension extension.Extension
	context   context.Context
	stop      context.CancelFunc
	shown     []display.Bundle
}

// newNotebook starts with the tiny model in m, its prompt in prompt, transformers' tensors in expected and an empty folder in folder.
func newNotebook(t *testing.T, backend string) *notebook {
	n := &notebook{t: t}
	n.extension = Extension(n)
	var err error
	n.Session, err = cell.New(cell.Options{Packages: n.extension.Packages, Show: n.Show})
	require.NoError(t, err)
	t.Cleanup(n.Close)
	n.output(fmt.Sprintf(`source, folder, prompt := %q, %q, "The quick brown fox, 1"
		m := doppler.Load(source, doppler.Backend(%q))
		expected := doppler.ReadTensors(source + "/expected/reference.safetensors")`, tinyModel, t.TempDir(), backend))
	return n
}

func (n *notebook) Context() context.Context            { return n.context }
func (n *notebook) Update(_ string, value any)          { n.Show(value) }
func (n *notebook) Define(name string, value any) error { return n.Session.Define(name, value) }

// Show prints a display's plain twin, to keep its order with the rest of the output.
func (n *notebook) Show(value any) {
	bundle, known := n.extension.Render(value)
	if given, ok := value.(display.Bundle); ok {
		bundle = given
	} else if !known {
		bundle = display.Text(fmt.Sprint(value))
	}
	n.shown = append(n.shown, bundle)
	fmt.Println(bundle.Data[display.MIMEText])
}

// run returns what a cell printed, and its failure.
func (n *notebook) run(source string) (string, error) {
	file, err := os.Create(filepath.Join(n.t.TempDir(), "output"))
	require.NoError(n.t, err)
	defer file.Close()
	defer func(original *os.File) { os.Stdout = original }(os.Stdout)
	os.Stdout, n.shown = file, nil
	n.context, n.stop = context.WithCancel(n.t.Context())
	defer n.stop()

	failure := n.Run(n.context, 1, source)
	printed, err := os.ReadFile(file.Name())
	require.NoError(n.t, err)
	return strings.TrimSuffix(string(printed), "\n"), failure
}

// output returns what a cell printed, and requires it to succeed.
func (n *notebook) output(source string) string {
	n.t.Helper()
	printed, err := n.run(source)
	require.NoError(n.t, err, source)
	return printed
}
