package doppler

import (
	"fmt"
	"os"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

var warningReader = tensor.Reader{OnWarning: func(message string) { fmt.Fprintln(os.Stderr, "warning:", message) }}

// readTensorInCell warns of integers that float32 rounds.
func readTensorInCell(file string) *Tensor { return must(warningReader.Read(file)) }

// readTensorsInCell warns of integers that float32 rounds.
func readTensorsInCell(file string) map[string]*Tensor { return must(warningReader.ReadAll(file)) }
