package webgpu

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

func refusal(k *shader.Kernel, format string, args ...any) error {
	return &shader.Error{Kernel: k.Name, Message: fmt.Sprintf(format, args...)}
}

// checkContract refuses a kernel that ignores something on which the result depends, or binds what the op does not offer.
func checkContract(c *call, l *launch) error {
	k := l.pipeline.Kernel
	// A foreign kernel's unexplained binding is most likely the tensor that it seems to ignore.
	if k.Foreign {
		if err := checkBindings(c.op, l); err != nil {
			return err
		}
	}
	for _, name := range c.needs {
		if !k.Declares(name) && !k.HeaderNeeds(name) {
			return refusal(k, "here %s is %v, but the kernel has no override %[1]s", name, c.shapes[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.operands)) {
		switch o := l.operands[name]; {
		case o.output && !k.Writes(name):
			return refusal(k, "it never writes %s, which this op has", name)
		case !o.absent() && !k.Uses(name):
			return refusal(k, "it never reads %s, which this op has", name)
		}
	}
	return checkBindings(c.op, l)
}

func checkBindings(op string, l *launch) error {
	k := l.pipeline.Kernel
	for _, b := range l.pipeline.Bindings {
		o, offered := l.operands[b.Name]
		isControl := slices.Contains(controls, b.Name) && (!k.Foreign || !b.Own())
		switch {
		case k.Fills(b.Variable) && (offered || b.Name != b.Variable):
			return refusal(k, "%s cannot be both the tensor %s and a uniform that the header fills", b.Variable, b.Name)
		case k.Fills(b.Variable) && l.rows == graph.Pixels:
			return refusal(k, "a picture runs in pieces, which cannot share the uniform %s: read batch and canvas", b.Variable)
		case !offered && (isControl || k.HasScratch(b.Name) || k.Fills(b.Variable)):
		case !offered:
			return l.pipeline.Unexplained(b, op, slices.Sorted(maps.Keys(l.operands)))
		case o.absent():
			return refusal(k, "it binds %[1]s, which is absent here: read it with %[1]s_at, which then gives zeros", b.Name)
		case b.Own() && !o.encoded && !takesPlainly(b, formOf(k, b.Name)):
			return refusal(k, "it binds %[1]s as %[2]s, but a tensor bound by hand is all f32 or all f16, with no gaps: "+
				"use %[1]s_at8 to read it as stored, or say what its words hold, as in \"//! holds %[3]s f16\"", b.Name, b.Type, b.Variable)
		case b.Access == shader.Write && !o.output && (o.node == nil || !graph.Is[graph.Append](o.node)):
			return refusal(k, "it may write %s, which is an input: bind it as var<storage, read>", b.Name)
		}
	}
	return nil
}

func takesPlainly(b shader.Binding, f form) bool {
	return b.Values() == strings.ToLower(f.format().String()) || f.floats() && b.Floats()
}

// checkFeatures says which feature a module lacks here, and why, where a compiler would not know the word.
func (d *Device) checkFeatures(module *shader.Module) error {
	lacking := module.Features &^ d.gpu.Features
	if lacking == 0 {
		return nil
	}
	first := lacking & -lacking
	if lacking.Has(shader.Matrices) {
		first = shader.Matrices // which implies f16, and is the rarer
	}
	if d.gpu.Runtime != gpu.Linked {
		return module.Lacking(first, fmt.Sprintf("which the adapter %s lacks", d.gpu.Name))
	}
	choice, err := gpu.Choose()
	if err != nil {
		return err
	}
	return module.Lacking(first, "and so needs the current WebGPU runtime, but this process has the linked one: "+choice.WhyLinked)
}

// newerWGSL matches the linked compiler's complaints about WGSL that the current one takes.
var newerWGSL = regexp.MustCompile(`const_assert|quantizeToF16|may only be indexed by a constant|` +
	"Not implemented as constant expression|must not be a pointer|is expected to be `[uf]32`, but got `i32`")

// advised adds to a fault in a kernel that the other runtime may take it, if that seems so.
func (d *Device) advised(k *shader.Kernel, err error) error {
	fault, ok := errors.AsType[*shader.Error](err)
	if !ok || fault.Line == 0 || d.gpu.Runtime != gpu.Linked {
		return err
	}
	line := strings.Split(k.Source, "\n")[fault.Line-1]
	if choice, failed := gpu.Choose(); failed == nil && newerWGSL.MatchString(fault.Message+line) {
		fault.Message += ". That may need the current WebGPU runtime, but this process has the linked one: " + choice.WhyLinked
	}
	return err
}

// Tile gives the side of the device's cooperative matrices, or zero, and the invocations that share one.
func (d *Device) Tile() (side, lanes int) { return d.gpu.MatrixTile, d.gpu.SubgroupSize }
