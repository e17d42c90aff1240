package webgpu

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/presets"
)

// platform is a file of presets/platforms: the kernels and tuning that suit a kind of adapter.
type platform struct {
	ID           string
	AdapterTypes []string
	AdapterName  string // a part of the name; a platform that has one wins over one that has none
	Needs        struct{ WorkgroupBytes, Invocations, Bindings int }
	DefaultPath  string

	FewRows         int     // the most rows for which Few is faster than Many
	SomeRows        int     // the most for which Many is tuned with SOME_ROWS true; zero if it never is
	WorkPerSubmit   float64 // in floating-point operations; it keeps a submission short enough for Stop
	TokensPerSubmit int
	Ahead           int // submissions left in flight while the next is encoded
	GuardLoops      bool
	BatchRows       int   // of many prompts
	BatchBytes      int64 // the most that their caches ask for

	Without   []string                     // kernels that bind more than the device may, and whose work others can do
	Few, Many map[string]string            // the kernel for an op, where it is not the one named like the op
	Unchecked []string                     // kernels that need neither bounds checks nor zeroed workgroup memory
	Tuning    map[string]map[string]string // for the kernels in a key, their constants as expressions of their shapes

	// The kernels that a path whose arithmetic is not f32 takes instead, where the device has their features.
	Coop         map[string]string // for many rows, on cooperative matrices
	Emulated     bool              // those are slower than f32 here, so only EmulateVariable takes them
	CoopRows     []int             // the sizes of batch up to which those have tunings of their own
	Packed       map[string]string // for few rows of quantised weights, on packed dot products
	PackedValues float64           // the fewest weights for which those pay

	// Coop is faster than Few, below FewRows too, once a batch's rows times the model's weights pass FewValues.
	// Quantised weights stay with Few up to FewQuantisedRows all the same.
	FewValues        float64
	FewQuantisedRows int
}

// findPlatform gives the first file that fits a device.
func findPlatform(d *gpu.Device, adapterType string) (*platform, error) {
	files, err := fs.Glob(presets.Files, "platforms/*.json")
	if err != nil {
		return nil, err
	}
	var best *platform
	for _, file := range files {
		p := &platform{}
		data, err := presets.Files.ReadFile(file)
		if err == nil {
			err = jsonfile.Decode(data, p)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if p.fits(d, adapterType) && (best == nil || best.AdapterName == "" && p.AdapterName != "") {
			best = p
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no platform preset fits %s, an adapter of type %s", d.Name, adapterType)
	}
	return best, nil
}

func (p *platform) fits(d *gpu.Device, adapterType string) bool {
	return slices.Contains(p.AdapterTypes, adapterType) &&
		strings.Contains(d.Name, p.AdapterName) &&
		d.WorkgroupBytes >= p.Needs.WorkgroupBytes &&
		d.Invocations >= p.Needs.Invocations &&
		d.Bindings >= p.Needs.Bindings
}

func (p *platform) has(kernel string) bool { return !slices.Contains(p.Without, kernel) }

// kernel returns nil if the platform does not fuse that op at that size.
func (p *platform) kernel(op string, many bool) *shader.Kernel {
	table := p.Few
	if many {
		table = p.Many
	}
	if name := cmp.Or(table[op], op); p.has(name) {
		return shader.Builtin(name)
	}
	return nil
}

// tune adds the platform's constants for a kernel to values, in the kernel's order, where none is set yet.
// Its expressions also see hints, which the kernel does not.
func (p *platform) tune(k *shader.Kernel, values, hints shader.Values) error {
	var tuning map[string]string
	for kernels, constants := range p.Tuning {
		if slices.Contains(strings.Fields(kernels), k.Name) {
			tuning = constants
		}
	}
	for _, name := range k.Overrides() {
		text, ok := tuning[name]
		if !ok || values[name] != nil {
			continue
		}
		expression, err := shader.ParseExpression(text)
		if err == nil {
			values[name], err = expression.Value(values, hints)
		}
		if err != nil {
			return fmt.Errorf("platform %s, kernel %s, constant %s: %w", p.ID, k.Name, name, err)
		}
	}
	return nil
}
