package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/excerpt"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// KernelCheck is the result of Model.Check.
type KernelCheck struct {
	OK           bool
	Kernel, Name string
	Phase        Phase
	Tolerance    float64
	Cases        []KernelCase // the model's own size first

	Device         Device
	Limits         Limits
	Tokens         int           // in the timed batch
	Time, Baseline time.Duration // of the kernel, and of the platform's own kernels for the same ops
	Bytes, FLOPs   float64       // the least that those ops need
}

// KernelCase is a kernel's error at one size, relative to the largest value in each row of the reference.
type KernelCase struct {
	Size    string
	Error   float64
	OK      bool
	Refused string // if the kernel's header does not allow the size, which is no fault
}

// Check tries a kernel as Use would put it at a tensor in a phase, with all that it would fuse there. It compares it with the
// cpu backend on random inputs, at the model's own size and at awkward ones, and times it on enough copies of the weights that
// none is in the GPU's cache. PromptTokens sets the timed batch of prefill, and Depth the cache under a timed decode step.
func (m *Model) Check(ctx context.Context, kernel *Shader, name string, phase Phase, options ...Option) (*KernelCheck, error) {
	s, err := m.begin(inCheck, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	if depth := first(0, s.depth); depth >= m.context() {
		return nil, fmt.Errorf("Depth(%d) leaves no room in the context of %d tokens: lower it, or raise ContextLength", depth, m.context())
	}
	var nodes []*graph.Node
	err = m.visitSteps(ctx, name, phase, func(_ backend.Plan, _ int, step backend.Step, running *shader.Kernel, _ *graph.Node) {
		if parsed, _ := kernel.parse(); running.Source == parsed.Source { // Use has parsed it before
			nodes = step.Nodes
		}
	}, Use(kernel, name, phase))
	if err != nil {
		return nil, err
	}
	if nodes == nil {
		return nil, fmt.Errorf("kernel %s would never run at %s: the ops there cannot be fused into one %s", kernel.Name, name, kernel.Op)
	}
	trial := excerpt.Trial{Nodes: nodes, Phase: phase, Causal: m.runner.Causal}
	if trial.Device, err = openDevice(webgpuBackend); err != nil {
		return nil, err
	}
	base, err := m.pathOrDefault()
	if err != nil {
		return nil, err
	}
	path, err := addStep(base, kernelpath.Step{Tensor: excerpt.Pattern(name)}, kernel, []Phase{phase})
	if err != nil {
		return nil, err
	}
	c := &KernelCheck{OK: true, Kernel: kernel.Name, Name: name, Phase: phase, Tolerance: floatTolerance}
	if path.Activations == weights.F16 || path.Cache == weights.F16 && trial.HasCache() {
		c.Tolerance = halfTolerance
	}
	c.Tolerance = first(c.Tolerance, s.tolerance)
	for _, size := range trial.Sizes() {
		one := KernelCase{Size: trial.Describe(size)}
		one.Error, err = trial.Error(ctx, size, path, cpu.Open())
		if refusal, ok := errors.AsType[*KernelError](err); ok && size != excerpt.Own && errors.Is(err, shader.ErrRequirement) {
			one.Refused = refusal.Message
		} else if err != nil {
			return nil, fmt.Errorf("at %s: %w", one.Size, err)
		}
		one.OK = one.Error <= c.Tolerance
		c.OK, c.Cases = c.OK && one.OK, append(c.Cases, one)
	}

	length := defaultLength(trial.Device)
	c.Tokens = batchRows(phase, cmp.Or(s.promptTokens, length))
	timing, err := trial.Time(ctx, c.Tokens, first(length, s.depth), path, base)
	if err != nil {
		return nil, err
	}
	c.Time, c.Baseline, c.Bytes, c.FLOPs, c.Device = timing.Times[0], timing.Times[1], timing.Bytes, timing.FLOPs, describe(trial.Device)
	c.Limits, err = measure(ctx, trial.Device)
	return c, err
}

// Require returns an error, with the table, unless the kernel is right at every size that it allows.
func (c *KernelCheck) Require() error {
	if c.OK {
		return nil
	}
	return errors.New(c.String())
}

func (c *KernelCheck) String() string {
	verdicts := map[bool]string{true: "right", false: "wrong"}
	rows := []string{"size\terror\t"}
	for _, one := range c.Cases {
		if one.Refused != "" {
			rows = append(rows, fmt.Sprintf("%s\t-\t%s", one.Size, one.Refused))
		} else {
			rows = append(rows, fmt.Sprintf("%s\t%.2e\t%s", one.Size, one.Error, verdicts[one.OK]))
		}
	}
	hint := ""
	if !c.OK && c.Cases[0].OK {
		hint = "\nIf it is meant only for some sizes, say which in its header, as in //! require K % 8 == 0"
	}
	seconds := max(c.Time, 1).Seconds()
	return fmt.Sprintf("kernel %s is %s at %s in %v, to a tolerance of %.3g\n%s%s\n%s", c.Kernel, verdicts[c.OK], c.Name, c.Phase, c.Tolerance, table(rows), hint,
		table([]string{"tokens\tµs\tthe platform's µs\t" + ratesHeading,
			fmt.Sprintf("%d\t%.1f\t%.1f\t%s", c.Tokens, seconds*1e6, c.Baseline.Seconds()*1e6, c.Limits.rates(c.Bytes/seconds, c.FLOPs/seconds))}))
}
