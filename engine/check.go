package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/kernelcheck"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// KernelCheck is the result of Model.Check. It says whether a kernel is right (OK, and each of the Cases), where it
// is wrong (Fault), and how long it takes (Time) beside the usual one (Baseline).
type KernelCheck struct {
	OK           bool
	Kernel, Name string
	Phase        Phase
	Tolerance    float64
	Rounds       bool         // the kernel's arithmetic is f16, so the reference rounded its factors alike
	Cases        []KernelCase // the model's own size first
	Fault        *KernelFault // at the first size that failed; nil if OK
	Batches      []int        // the numbers of rows at which each case ran
	Keys         int          // the most cache slots that were filled; zero for an op that has no memory

	Device         Device
	Limits         Limits
	Tokens         int           // in the timed batch
	Time, Baseline time.Duration // of the kernel, and of the platform's own kernels for the same ops
	Bytes, FLOPs   float64       // the least that those ops need
	// Whether the kernel, and whether the platform's own, run on cooperative matrices.
	Matrices, BaselineMatrices bool
}

// KernelCase is a kernel's error at one size, relative to the largest value in each row of the reference.
type KernelCase struct {
	Size    string
	Error   float64
	OK      bool
	Refused string // if the kernel's header does not allow the size, which is no fault
}

// Check tries a kernel as Use would put it at a tensor in a phase, with all that it would fuse there. It compares it
// with the cpu backend on random inputs, at the model's own size and at awkward ones, and times it on enough copies of
// the weights that none is in the GPU's cache. PromptTokens sets the timed batch of prefill, and Depth the cache under
// a timed decode step.
func (m *Model) Check(ctx context.Context, kernel *Shader, name string, phase Phase, options ...Option) (*KernelCheck, error) {
	return within(m, "Check", options, func(s *call.Settings) (*KernelCheck, error) {
		parsed, err := kernel.parse()
		if err != nil {
			return nil, err
		}
		r, err := kernelcheck.Check(ctx, m.model, parsed, name, phase, s)
		if err != nil {
			return nil, err
		}
		limits, err := profile.Measure(ctx, r.Device)
		return &KernelCheck{
			OK:     !slices.ContainsFunc(r.Cases, func(one kernelcheck.Case) bool { return !one.OK }),
			Kernel: kernel.Name, Name: name, Phase: phase, Tolerance: r.Tolerance, Rounds: r.Rounds,
			Cases:  convert(r.Cases, func(one kernelcheck.Case) KernelCase { return KernelCase(one) }),
			Fault:  (*KernelFault)(r.Fault),
			Device: describe(r.Device), Limits: Limits(limits), Tokens: r.Tokens, Batches: r.Batches, Keys: r.Keys,
			Time: r.Timing.Times[0], Baseline: r.Timing.Times[1], Bytes: r.Timing.Bytes, FLOPs: r.Timing.FLOPs,
			Matrices: r.Timing.Matrices[0], BaselineMatrices: r.Timing.Matrices[1],
		}, err
	})
}

// Require fails, with the table and the fault, unless the kernel is right at every size that it allows.
func (c *KernelCheck) Require() error {
	if c.OK {
		return nil
	}
	return errors.New(c.String())
}

func (c *KernelCheck) String() string {
	rows := []string{"size\terror\t"}
	for _, one := range c.Cases {
		if one.Refused != "" {
			rows = append(rows, fmt.Sprintf("%s\t-\t%s", one.Size, one.Refused))
		} else {
			rows = append(rows, fmt.Sprintf("%s\t%.2e\t%s", one.Size, one.Error, verdict(one.OK)))
		}
	}
	sizes := fmt.Sprintf("%s\nin batches of %s rows", table(rows), strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Batches), "[]"), " ", ", "))
	if c.Keys > 0 {
		sizes += fmt.Sprintf(", with up to %d tokens in the cache", c.Keys)
	}
	if c.Rounds {
		sizes += ", against a reference whose factors are rounded to f16 too"
	}
	if c.Fault != nil {
		sizes += "\n" + c.Fault.String()
	}
	switch {
	case c.Fault != nil && c.Fault.ofManyPrompts():
		sizes += "\nIf it is meant for one sequence, take the line //! batches out of its header"
	case !c.OK && c.Cases[0].OK:
		sizes += "\nIf it is meant only for some sizes, say which in its header, as in //! require K % 8 == 0"
	}
	seconds := max(c.Time, 1).Seconds()
	rates := c.Limits.rates(c.Bytes/seconds, c.FLOPs/seconds, c.Matrices)
	speed := table([]string{
		"tokens\tµs\tthe platform's µs\t" + ratesHeading,
		fmt.Sprintf("%d\t%.1f\t%.1f\t%s", c.Tokens, seconds*1e6, c.Baseline.Seconds()*1e6, rates),
	})
	return fmt.Sprintf("kernel %s is %s at %s in %v, to a tolerance of %.3g\n%s\n%s",
		c.Kernel, verdict(c.OK), c.Name, c.Phase, c.Tolerance, sizes, speed)
}

func verdict(ok bool) string {
	if ok {
		return "right"
	}
	return "wrong"
}
