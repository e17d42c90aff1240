package trace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// ErrNone is the error for a list with no traces.
var ErrNone = errors.New("there are no traces")

// Records returns each trace's tensor of a name. With sameRows they must have as many rows as each other too.
func Records(traces []*Trace, name string, sameRows bool) ([]*runner.Record, error) {
	if len(traces) == 0 {
		return nil, ErrNone
	}
	records := make([]*runner.Record, len(traces))
	for i, t := range traces {
		record, err := t.Find(name)
		if err != nil {
			return nil, fmt.Errorf("trace %d: %w", i, err)
		}
		records[i] = record
		first := records[0]
		switch {
		case !slices.Equal(record.Shape, first.Shape):
			return nil, fmt.Errorf("%s has rows of %v in trace %d, but of %v in trace 0", name, record.Shape, i, first.Shape)
		case sameRows && len(record.Positions) != len(first.Positions):
			return nil, fmt.Errorf("%s has %d rows in trace %d, but %d in trace 0: line them up with Positions, "+
				"or join them with Concat", name, len(record.Positions), i, len(first.Positions))
		}
	}
	return records, nil
}

// Mean returns a trace like the first whose values are the means over all, row by row.
func Mean(traces []*Trace) (*Trace, error) {
	if len(traces) == 0 {
		return nil, ErrNone
	}
	mean := *traces[0]
	mean.Records, mean.Pieces = nil, slices.Clone(mean.Pieces)
	for _, t := range traces {
		mean.Rounded = mean.Rounded || t.Rounded
		for i := range mean.Pieces {
			if len(t.Pieces) != len(mean.Pieces) || t.Pieces[i] != mean.Pieces[i] {
				mean.Pieces[i] = "…"
			}
		}
	}
	for _, name := range traces[0].Names() {
		records, err := Records(traces, name, true)
		if err != nil {
			return nil, err
		}
		sums := make([]float64, len(records[0].Data))
		for _, record := range records {
			for i, value := range record.Data {
				sums[i] += float64(value)
			}
		}
		record := *records[0]
		record.Data = make([]float32, len(sums))
		for i, sum := range sums {
			record.Data[i] = float32(sum / float64(len(records)))
		}
		mean.Records = append(mean.Records, &record)
	}
	return &mean, nil
}
