package gpu

/*
#cgo linux LDFLAGS: -ldl
#include "library.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// library is the current runtime's file, opened. It is never closed.
type library struct {
	calls *C.calls
}

// absent is the error of a library that is not there.
type absent string

func (a absent) Error() string { return "there is no runtime library " + string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

func openLibrary(file string) (*library, error) {
	if file == "" {
		return nil, absent("beside this program, whose folder is unknown")
	}
	// The loader would search for a bare name, and any other relative one would lead to the working folder.
	if !filepath.IsAbs(file) {
		return nil, fmt.Errorf("the runtime library %q is not named by an absolute path", file)
	}
	if err := checkFile(file); err != nil {
		return nil, err
	}
	name := C.CString(file)
	defer C.free(unsafe.Pointer(name))
	var complaint [512]C.char
	opened := C.open_library(name, &complaint[0], C.size_t(len(complaint)))
	if opened == nil {
		reason := strings.TrimPrefix(C.GoString(&complaint[0]), file+": ")
		return nil, fmt.Errorf("the runtime library %s does not load (%s)", file, reason)
	}
	l := &library{calls: new(C.calls)}
	if err := l.findCalls(opened); err != nil {
		C.dlclose(opened) // or the loader would give this one again for a mended file
		return nil, fmt.Errorf("the runtime library %s %w", file, err)
	}
	return l, nil
}

func checkFile(file string) error {
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return absent("at " + file)
	case err != nil:
		return fmt.Errorf("the runtime library cannot be read (%w)", err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("the runtime library %s is not a file", file)
	case isCutShort(file, info.Size()):
		return fmt.Errorf("the runtime library %s is cut short", file)
	}
	return nil
}

func (l *library) findCalls(opened unsafe.Pointer) error {
	version := C.version_of(opened)
	if version == 0 {
		return errors.New("is not dopplernb's")
	}
	if version != C.library_version {
		return fmt.Errorf("is of version %d, and this program needs %d", version, C.library_version)
	}
	if missing := C.find_calls(opened, l.calls); missing != nil {
		return fmt.Errorf("lacks the call %s", C.GoString(missing))
	}
	return nil
}

// check turns a call's result into an error.
func (l *library) check(failure *C.failure) error {
	if failure == nil {
		return nil
	}
	defer C.free_failure(l.calls, failure)
	text := strings.TrimSpace(C.GoStringN(failure.text, C.int(failure.length)))
	switch failure.kind {
	case C.failure_exhausted:
		return errExhausted
	case C.failure_lost:
		return fmt.Errorf("%w (%s): restart the kernel or the program", errLost, text)
	}
	return errors.New(strings.TrimSpace(strings.TrimPrefix(text, "Validation Error\n\nCaused by:")))
}

var featureBits = map[shader.Features]C.uint32_t{
	shader.F16:       C.has_f16,
	shader.Subgroups: C.has_subgroups,
	shader.PackedDot: C.has_packed_dot,
	shader.Matrices:  C.has_matrices,
}

func (l *library) adapters() ([]Adapter, error) {
	found := make([]C.description, 64)
	var count C.size_t
	if err := l.check(C.call_adapters(l.calls, &found[0], C.size_t(len(found)), &count)); err != nil {
		return nil, fmt.Errorf("the runtime library cannot list the adapters (%w)", err)
	}
	var adapters []Adapter
	for _, d := range found[:count] {
		adapter := Adapter{
			Name: C.GoString(&d.name[0]), Driver: C.GoString(&d.driver[0]), API: "vulkan", Type: adapterTypes[d.kind],
			Runtime: Current,
			offered: offeredBy(&d),
			open:    func(asked abilities) (driver, error) { return l.open(d.adapter, asked) },
		}
		if d.is_metal != 0 {
			adapter.API = "metal"
		}
		adapter.Hardware = adapter.Type != "cpu"
		adapters = append(adapters, adapter)
	}
	return adapters, nil
}

func offeredBy(d *C.description) abilities {
	a := abilities{
		bufferBytes:    int(min(d.limits.buffer_bytes, mostBufferBytes)),
		bindings:       int(d.limits.bindings),
		workgroupBytes: int(d.limits.workgroup_bytes),
		invocations:    int(d.limits.invocations),
		sizeX:          int(d.limits.size_x),
		sizeY:          int(d.limits.size_y),
		timestamps:     d.features&C.has_timestamps != 0,
	}
	for feature, bit := range featureBits {
		if d.features&bit != 0 {
			a.features |= feature
		}
	}
	return a.withSizes(int(d.least_subgroup), int(d.most_subgroup), uint64(d.tiles))
}

func (l *library) open(adapter C.object, asked abilities) (driver, error) {
	limits := C.limits{
		buffer_bytes:    C.uint64_t(asked.bufferBytes),
		bindings:        C.uint32_t(asked.bindings),
		workgroup_bytes: C.uint32_t(asked.workgroupBytes),
		invocations:     C.uint32_t(asked.invocations),
		size_x:          C.uint32_t(asked.sizeX),
		size_y:          C.uint32_t(asked.sizeY),
	}
	var features C.uint32_t
	for feature, bit := range featureBits {
		if asked.features.Has(feature) {
			features |= bit
		}
	}
	if asked.timestamps {
		features |= C.has_timestamps
	}
	var device C.object
	var tick C.float
	if err := l.check(C.call_open(l.calls, adapter, &limits, features, &device, &tick)); err != nil {
		return nil, fmt.Errorf("%w; %s=%s tries the other runtime", err, RuntimeVariable, Linked)
	}
	return &current{library: l, device: device, tick: float64(tick)}, nil
}
