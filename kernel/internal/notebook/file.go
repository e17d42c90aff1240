package notebook

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// Read parses the notebook in a file.
func Read(path string) (*Notebook, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	n, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

// CheckWritable reports what would make Write fail, before a long run finds out. It changes nothing.
func CheckWritable(path string) error {
	enough := errors.New("the write could begin")
	if err := atomicfile.Write(path, func(io.Writer) error { return enough }); !errors.Is(err, enough) {
		return err
	}
	return nil
}

// Write replaces the file in one step, so that it is always either the old notebook or the new.
func (n *Notebook) Write(path string) error { return atomicfile.Write(path, n.encode) }
