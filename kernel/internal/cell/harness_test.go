package cell_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
)

// notebook is a session whose output can be read back. It replaces os.Stdout, so its tests cannot run in parallel.
type notebook struct {
	*cell.Session
	t        *testing.T
	count    int
	stdout   *os.File
	consumed int
	shown    []string
	warnings lockedBuffer
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}

func newNotebook(t *testing.T, packages ...cell.Package) *notebook {
	t.Helper()
	n := &notebook{t: t}
	var err error
	n.stdout, err = os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	show := func(value any) { n.shown = append(n.shown, fmt.Sprint(value)) }
	n.Session, err = cell.New(cell.Options{Packages: packages, Show: show, Stderr: &n.warnings})
	require.NoError(t, err)
	original := os.Stdout
	os.Stdout = n.stdout
	t.Cleanup(func() {
		n.Close()
		os.Stdout = original
		n.stdout.Close()
	})
	return n
}

func (n *notebook) try(ctx context.Context, source string) *cell.Error {
	n.t.Helper()
	n.count++
	n.shown = nil
	err := n.Run(ctx, n.count, source)
	if err == nil {
		return nil
	}
	var failure *cell.Error
	require.ErrorAs(n.t, err, &failure)
	return failure
}

// run runs cells that must succeed, and returns what the last one showed.
func (n *notebook) run(cells ...string) string {
	n.t.Helper()
	for _, source := range cells {
		if failure := n.try(context.Background(), source); failure != nil {
			require.FailNow(n.t, report(failure), "after printing:\n%s", n.printed())
		}
	}
	return strings.Join(n.shown, " | ")
}

// fail runs a cell that must fail.
func (n *notebook) fail(source string) *cell.Error {
	n.t.Helper()
	failure := n.try(context.Background(), source)
	require.NotNil(n.t, failure, source)
	return failure
}

// printed returns the standard output since the last call.
func (n *notebook) printed() string {
	all, err := os.ReadFile(n.stdout.Name())
	require.NoError(n.t, err)
	fresh := all[n.consumed:]
	n.consumed = len(all)
	return string(fresh)
}

func report(failure *cell.Error) string { return strings.Join(failure.Traceback, "\n") }
