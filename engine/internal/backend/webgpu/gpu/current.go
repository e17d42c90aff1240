package gpu

// #include "library.h"
import "C"

import (
	"errors"
	"regexp"
	"strings"
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// current is a device of the current runtime. Its objects are C.object.
//
// The calls that free or unmap fail only on a lost device, which the next call reports as well.
type current struct {
	*library
	device   C.object
	tick     float64
	commands []C.command // kept from one submission to the next, for its memory
}

func bytesAt(data []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(data)) }

var memoryKinds = [...]C.uint32_t{onDevice: C.memory_device, forReadback: C.memory_readback, forUpload: C.memory_upload}

func (d *current) newBuffer(size int, kind memory) (object, error) {
	var buffer C.object
	err := d.check(C.call_new_buffer(d.calls, d.device, C.uint64_t(size), memoryKinds[kind], &buffer))
	return buffer, err
}

func (d *current) freeBuffer(buffer object) {
	_ = d.check(C.call_free_buffer(d.calls, d.device, buffer.(C.object)))
}

func (d *current) write(buffer object, offset int, data []byte) error {
	length := C.size_t(len(data))
	return d.check(C.call_write(d.calls, d.device, buffer.(C.object), C.uint64_t(offset), bytesAt(data), length))
}

func (d *current) startMap(buffer object, size int) error {
	return d.check(C.call_start_map(d.calls, d.device, buffer.(C.object), C.uint64_t(size)))
}

func (d *current) pollMap(buffer object, size int) ([]byte, error) {
	var data unsafe.Pointer
	err := d.check(C.call_poll_map(d.calls, d.device, buffer.(C.object), C.uint64_t(size), &data))
	if err != nil || data == nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(data), size), nil
}

func (d *current) unmap(buffer object) {
	_ = d.check(C.call_unmap(d.calls, d.device, buffer.(C.object)))
}

var accessKinds = map[shader.Access]C.uint32_t{
	shader.Read:    C.access_read,
	shader.Write:   C.access_write,
	shader.Uniform: C.access_uniform,
}

func (d *current) compile(module *shader.Module) (object, error) {
	var bindings []C.binding
	for _, b := range module.Bindings {
		bindings = append(bindings, C.binding{number: C.uint32_t(b.Number), access: accessKinds[b.Access]})
	}
	var names []string
	for _, pass := range module.Kernel.Passes {
		names = append(names, pass.Entry)
	}
	source, entries := []byte(module.Source), []byte(strings.Join(names, " "))
	var program C.object
	err := d.check(C.call_compile(d.calls, d.device,
		bytesAt(source), C.size_t(len(source)),
		bytesAt(entries), C.size_t(len(entries)),
		unsafe.SliceData(bindings), C.size_t(len(bindings)),
		C.bool(!module.Unchecked), &program))
	if err != nil && !errors.Is(err, errLost) {
		err = errors.New(diagnosticMarks.ReplaceAllString(err.Error(), ""))
	}
	return program, err
}

// diagnosticMarks is what the linked runtime does not put before the reasons of a compile error.
var diagnosticMarks = regexp.MustCompile(`(?m)^(Shader validation error:| +=) `)

func (d *current) freeProgram(program object) {
	_ = d.check(C.call_free_program(d.calls, d.device, program.(C.object)))
}

func (d *current) bind(p *Program, ranges []Range) (object, error) {
	bound := make([]C.bound_range, len(ranges))
	for i, r := range ranges {
		bound[i] = C.bound_range{
			number: C.uint32_t(p.bindings[i].Number),
			buffer: r.Buffer.raw.(C.object), offset: C.uint64_t(r.Offset), size: C.uint64_t(r.Size),
		}
	}
	var group C.object
	err := d.check(C.call_bind(d.calls, d.device, p.raw.(C.object), unsafe.SliceData(bound), C.size_t(len(bound)), &group))
	return group, err
}

func (d *current) freeGroup(group object) {
	_ = d.check(C.call_free_group(d.calls, d.device, group.(C.object)))
}

func (d *current) submit(s submission) error {
	list := d.commands[:0]
	for i := range s.list {
		list = append(list, flatten(&s.list[i], s))
	}
	if s.stamps > 0 {
		list = append(list, C.command{kind: C.command_resolve, to: s.ticks.raw.(C.object)})
		for _, c := range s.tickCopies() {
			list = append(list, flatten(&c, s))
		}
	}
	d.commands = list
	return d.check(C.call_submit(d.calls, d.device, unsafe.SliceData(list), C.size_t(len(list))))
}

func flatten(c *command, s submission) C.command {
	switch {
	case c.group != nil:
		return C.command{
			kind:    C.command_launch,
			program: c.group.program.raw.(C.object), pass: C.uint32_t(c.pass), group: c.group.raw.(C.object),
			grid: [3]C.uint32_t{C.uint32_t(c.grid[0]), C.uint32_t(c.grid[1]), C.uint32_t(c.grid[2])},
		}
	case c.stamp:
		return C.command{kind: C.command_stamp}
	}
	return C.command{
		kind: C.command_copy,
		from: c.from.Buffer.raw.(C.object), from_offset: C.uint64_t(c.from.Offset), size: C.uint64_t(c.from.Size),
		to: s.target(c).raw.(C.object), to_offset: C.uint64_t(c.offset),
	}
}

func (d *current) tickNanoseconds() float64 { return d.tick }
