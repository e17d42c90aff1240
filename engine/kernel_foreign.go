package engine

import (
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/kernelcheck"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// ReadKernel compiles a WGSL file into a kernel that is named after it. The file needs no header, and stays unedited:
// Computes, Bind, Uniform, Grid and Entry say what a header would. For one of Doppler's products, which is known by
// its bindings and constants, the file alone is enough.
//
// In a program, a fault in the source is a *KernelError.
func ReadKernel(file string) (*Shader, error) {
	source, parsed, err := kernelcheck.Read(file)
	if err != nil {
		return nil, err
	}
	return newShader(parsed, source.Text).describedBy(source.About), nil
}

// Computes returns the kernel as one for an op, such as "linear", so that it can go into a model.
func (k *Shader) Computes(op string) *Shader {
	about := k.about
	about.Op = op
	return k.describedBy(about)
}

// Bind returns the kernel with the buffer that it calls binding standing for one of its op's tensors, such as "x".
// The contract from Model.KernelAt lists them. The kernel gets the tensor in the type that it declares, f32 or f16.
func (k *Shader) Bind(binding, tensor string) *Shader {
	return k.describedBy(k.about.With("bind %s %s", binding, tensor))
}

// Holds returns the kernel with the u32s of a binding taken as packed values, the first in the lowest bits:
// "f16" or "f32", and for Run also "i8", "u8", "i16" or "u16".
func (k *Shader) Holds(binding, format string) *Shader {
	return k.describedBy(k.about.With("holds %s %s", binding, format))
}

// Uniform returns the kernel with a value for a uniform's field, such as "params.rows": a number, or an expression as
// in a header, such as "T" or "K / 4", which is worked out for each batch. A vector, or a whole struct, takes several.
func (k *Shader) Uniform(field string, values ...any) *Shader {
	return k.describedBy(k.about.With("uniform %s = %s", field, strings.Join(expressions(values), ", ")))
}

// Grid returns the kernel with that many workgroups along up to three axes. Each is a number, or an expression as in a
// header, such as "groups(N, 64)".
func (k *Shader) Grid(sizes ...any) *Shader {
	about := k.about
	about.Grid = append([]string{}, expressions(sizes)...)
	return k.describedBy(about)
}

// Entry returns the kernel with the function that its Grid launches, where it has several and main is not the one.
func (k *Shader) Entry(function string) *Shader {
	about := k.about
	about.Entry = function
	return k.describedBy(about)
}

// Needs returns the kernel with a condition on the sizes that it allows, such as "K % 4 == 0" or "T == 1".
// Other sizes are then an error, and no fault in a Check.
func (k *Shader) Needs(condition string) *Shader {
	return k.describedBy(k.about.With("require %s", condition))
}

func expressions(values []any) []string {
	return convert(values, func(value any) string { return fmt.Sprint(value) })
}

// describedBy leaves any fault for when the kernel is used, since a later call may mend it.
func (k *Shader) describedBy(about shader.Description) *Shader {
	described := *k
	described.about, described.source, described.parsed = about, k.Source, nil
	if about.Op != "" {
		described.Op = about.Op
	}
	if parsed, err := described.written().Parse(); err == nil {
		described.parsed, described.Contract = parsed, webgpu.Contract(parsed)
	}
	return &described
}

func (k *Shader) written() kernelcheck.Source {
	return kernelcheck.Source{Name: k.Name, Text: k.Source, About: k.about}
}
