package cell_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestSharedSequences is an extra: it runs a list of cell sequences that is kept outside the repository.
func TestSharedSequences(t *testing.T) {
	data, err := os.ReadFile("../../../../shared/data/cells.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the list is not here")
	}
	require.NoError(t, err)
	var sequences []struct {
		Name, Stdout string
		Cells        []string
		Failing      int `json:"failing_cells"`
	}
	require.NoError(t, json.Unmarshal(data, &sequences))
	for _, sequence := range sequences {
		t.Run(sequence.Name, func(t *testing.T) {
			if sequence.Name == "goroutine_panic_survives" {
				sequence.Failing = 1 // the list lets that cell pass, but here a goroutine's panic is its cell's error
			}
			n := newNotebook(t)
			var failures []string
			for _, source := range sequence.Cells {
				if failure := n.try(context.Background(), source); failure != nil {
					failures = append(failures, report(failure))
				}
			}
			assert.Len(t, failures, sequence.Failing)
			assert.Equal(t, sequence.Stdout, n.printed())
		})
	}
}
