package gpu

import (
	"errors"
	"os"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// The runtimes.
const (
	Linked  = "linked"  // cogentcore/webgpu, which is in every binary
	Current = "current" // the library in library/, opened at run time
)

// object is a runtime's own buffer, program or group.
type object any

// driver is a device as one runtime has it. Its callers hold the device's lock, and pass nothing that was freed.
// Under that one lock, compile is called from several goroutines at once.
type driver interface {
	// newBuffer's error wraps errExhausted if memory has run out.
	newBuffer(size int, kind memory) (object, error)
	freeBuffer(buffer object)
	write(buffer object, offset int, data []byte) error

	startMap(buffer object, size int) error
	// pollMap returns nil until the work before the mapping is done. It never waits.
	pollMap(buffer object, size int) ([]byte, error)
	unmap(buffer object)

	compile(module *shader.Module) (object, error)
	freeProgram(program object)
	bind(p *Program, ranges []Range) (object, error)
	freeGroup(group object)

	submit(s submission) error
	// tickNanoseconds is zero if the runtime does not know it.
	tickNanoseconds() float64
}

var (
	errExhausted = backend.ErrFull
	errLost      = errors.New("the GPU was lost")
)

// memory is where a buffer lies.
type memory int

const (
	onDevice memory = iota
	forReadback
	forUpload
)

// abilities is what an adapter offers, or what a device asks of it.
type abilities struct {
	bufferBytes    int // in one binding, and in one buffer
	bindings       int // of storage, in a kernel
	workgroupBytes int
	invocations    int
	sizeX, sizeY   int // of a workgroup

	timestamps   bool
	features     shader.Features
	subgroupSize int
	matrixTile   int
}

// guaranteed is what WebGPU promises of every adapter.
var guaranteed = abilities{
	bufferBytes: 128 << 20, bindings: 8, workgroupBytes: 16384, invocations: 256, sizeX: 256, sizeY: 256,
}

// mostBufferBytes keeps every offset within an i32.
const mostBufferBytes = 1<<31 - Alignment

// adapterTypes is in the order of preference.
var adapterTypes = []string{"discrete-gpu", "integrated-gpu", "unknown", "cpu"}

// search lists a runtime's adapters, the best first.
func search(list func() ([]Adapter, error)) ([]Adapter, error) {
	defer skipMesaSelection()()
	adapters, err := list()
	slices.SortStableFunc(adapters, func(a, b Adapter) int {
		return slices.Index(adapterTypes, a.Type) - slices.Index(adapterTypes, b.Type)
	})
	return adapters, err
}

// skipMesaSelection turns off Mesa's layer for choosing a GPU, which looks for a display,
// and complains on standard error where there is none.
func skipMesaSelection() (restore func()) {
	const name = "NODEVICE_SELECT"
	if os.Getenv(name) != "" || os.Setenv(name, "1") != nil {
		return func() {}
	}
	return func() { os.Unsetenv(name) }
}

// withSizes adds the subgroup's size if it is fixed, and the larger of WGSL's tiles whose bit is set in tiles.
// It drops Matrices if either is missing, since a kernel shares out its tiles by subgroup.
func (a abilities) withSizes(leastSubgroup, mostSubgroup int, tiles uint64) abilities {
	if a.features.Has(shader.Subgroups) && leastSubgroup == mostSubgroup {
		a.subgroupSize = leastSubgroup
	}
	for _, tile := range []int{8, 16} {
		if a.features.Has(shader.Matrices|shader.F16) && a.subgroupSize > 0 && tiles&(1<<tile) != 0 {
			a.matrixTile = tile
		}
	}
	if a.matrixTile == 0 {
		a.features &^= shader.Matrices
	}
	return a
}
