package engine

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Traces is a trace for each of many prompts, and indexed like any slice.
type Traces []*Trace

func wrapTraces(traces []*trace.Trace, err error) (Traces, error) {
	if err != nil {
		return nil, err
	}
	return convert(traces, newTrace), nil
}

func (ts Traces) current() ([]*trace.Trace, error) {
	if i := slices.Index(ts, nil); i >= 0 {
		return nil, fmt.Errorf("trace %d is nil", i)
	}
	if len(ts) == 0 {
		return nil, trace.ErrNone
	}
	return convert(ts, (*Trace).current), nil
}

// joined lays each trace's tensor of a name end to end, as Get gives them.
func (ts Traces) joined(name string, sameRows bool) (data []float32, first *runner.Record, err error) {
	traces, err := ts.current()
	if err != nil {
		return nil, nil, err
	}
	records, err := trace.Records(traces, name, sameRows)
	if err != nil {
		return nil, nil, err
	}
	count := 0
	for _, record := range records {
		count += len(record.Data)
	}
	if err := host.CheckMore("joining "+name, 4*int64(count)); err != nil {
		return nil, nil, err
	}
	data = make([]float32, 0, count)
	for _, record := range records {
		if record.Layout == runner.ByRow {
			data = append(data, record.Data...)
		} else {
			data = append(data, record.Tensor().Floats()...)
		}
	}
	return data, records[0], nil
}

// Stack returns a tensor of every trace, [prompts, ...]. They must have the same shape, as with Positions(-1).
func (ts Traces) Stack(name string) (*tensor.Tensor, error) {
	data, first, err := ts.joined(name, true)
	if err != nil {
		return nil, err
	}
	return runner.Adopt(data, append([]int{len(ts)}, first.Tensor().Shape()...)...), nil
}

// Concat returns the rows of a tensor in every trace, end to end: [all their tokens, ...].
func (ts Traces) Concat(name string) (*tensor.Tensor, error) {
	data, first, err := ts.joined(name, false)
	if err != nil {
		return nil, err
	}
	if first.Layout != runner.ByRow {
		return nil, fmt.Errorf("the first axis of %s is not its tokens: use Stack", name)
	}
	return runner.Adopt(data, append([]int{len(data) / first.Shape.Width(0)}, first.Shape...)...), nil
}

// Mean returns a trace of the means over the prompts, row by row, as a source for From and PatchEach. The traces must
// have as many rows as each other. It has the first one's Tokens and positions.
func (ts Traces) Mean() (*Trace, error) {
	traces, err := ts.current()
	if err != nil {
		return nil, err
	}
	return wrapTrace(trace.Mean(traces))
}

// Save writes the traces as one .safetensors file, in which those of trace 3 have names such as "3/logits".
func (ts Traces) Save(file string) error {
	traces, err := ts.current()
	if err != nil {
		return err
	}
	return trace.SaveAll(traces, file)
}

// String describes the traces in brief.
func (ts Traces) String() string {
	if len(ts) == 0 || ts[0] == nil {
		return counted(len(ts), "trace")
	}
	return fmt.Sprintf("%s, of which the first is %v", counted(len(ts), "trace"), ts[0])
}

// ReadTraces reads what Traces.Save or Trace.Save wrote. Given a pattern such as "out/*/traces.safetensors", it reads
// all the files that match as one list, in the order of their names, with part-2 before part-10.
func ReadTraces(fileOrPattern string) (Traces, error) {
	return wrapTraces(trace.ReadAll(fileOrPattern))
}
