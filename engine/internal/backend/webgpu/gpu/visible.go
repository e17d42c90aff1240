package gpu

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// The environment variables that choose an adapter: ours, by a part of its name, and the one by which
// batch systems hand out NVIDIA's GPUs, which Vulkan ignores.
const (
	AdapterVariable = "DOPPLERNB_ADAPTER"
	VisibleVariable = "CUDA_VISIBLE_DEVICES"
)

const nvidiaVendor = 0x10de

var (
	// noGPU matches CUDA's own ways of saying it, and Slurm's.
	noGPU = regexp.MustCompile(`^\s*(|-\d+\s*(,.*)?|NoDevFiles)\s*$`)
	// uuidEntry may be cut short, as CUDA allows.
	uuidEntry = regexp.MustCompile(`^(?:GPU|MIG)-(.+)$`)
	// nvidiaName serves where Vulkan does not give the vendor.
	nvidiaName = regexp.MustCompile(`(?i)\b(nvidia|geforce|quadro|tesla)\b`)
)

// Allotment is what the environment says of the adapter to take.
type Allotment struct {
	wanted  string // AdapterVariable
	visible string // VisibleVariable
	limited bool   // that is set, if only to nothing

	vulkan func() []identity
	cuda   func(visible string) ([]string, error)
}

// Allotted reads the environment.
func Allotted() Allotment {
	visible, limited := os.LookupEnv(VisibleVariable)
	return Allotment{
		wanted: os.Getenv(AdapterVariable), visible: visible, limited: limited,
		vulkan: vulkanIdentities, cuda: systemCUDA.uuids,
	}
}

// String gives the variables that are set.
func (a Allotment) String() string {
	var settings []string
	if a.wanted != "" {
		settings = append(settings, AdapterVariable+"="+a.wanted)
	}
	if a.limited {
		settings = append(settings, VisibleVariable+"="+a.visible)
	}
	return strings.Join(settings, " and ")
}

// Among returns the adapters that may be taken, the best first. It fails where it would have to guess.
func (a Allotment) Among(all []Adapter) ([]Adapter, error) {
	adapters := slices.DeleteFunc(slices.Clone(all), func(adapter Adapter) bool {
		return !strings.Contains(strings.ToLower(adapter.Name), strings.ToLower(a.wanted))
	})
	switch {
	case a.wanted != "" && len(adapters) == 1: // the user's own word, and the way out of a refusal
		return adapters, nil
	case a.wanted != "" && len(adapters) == 0 && a.namesGPU():
		return nil, a.refuse(all, errors.New("no adapter has that name"))
	case !a.limited || !slices.ContainsFunc(adapters, a.isNVIDIA):
		return adapters, nil
	case !a.namesGPU():
		return slices.DeleteFunc(adapters, a.isNVIDIA), nil
	}
	nvidia := slices.DeleteFunc(adapters, func(adapter Adapter) bool { return !a.isNVIDIA(adapter) })
	named, err := a.findNamed(nvidia)
	if err != nil {
		return nil, a.refuse(all, err)
	}
	return []Adapter{named}, nil
}

// Unmet reports whether a GPU was handed out that Vulkan cannot reach, as in a container with only CUDA's libraries.
func (a Allotment) Unmet(all []Adapter) bool {
	return a.namesGPU() && a.wanted == "" && !slices.ContainsFunc(all, a.isNVIDIA)
}

func (a Allotment) namesGPU() bool { return a.limited && !noGPU.MatchString(a.visible) }

func (a Allotment) isNVIDIA(adapter Adapter) bool {
	if !adapter.Hardware || adapter.API != "vulkan" {
		return false
	}
	return nvidiaName.MatchString(adapter.Name) || slices.ContainsFunc(a.vulkan(), func(id identity) bool {
		return id.name == adapter.Name && id.vendor == nvidiaVendor
	})
}

// findNamed returns the adapter of the first GPU in VisibleVariable that has one.
func (a Allotment) findNamed(nvidia []Adapter) (Adapter, error) {
	named, err := a.namedUUIDs()
	uuids := a.identify(nvidia)
	// A container or cgroup that was given one GPU shows only that, and calls it 0.
	isAlone := len(nvidia) == 1 && strings.TrimSpace(a.visible) == "0"
	switch {
	case isAlone && (errors.Is(err, errNoCUDA) || len(named) > 0 && uuids[0] == ""):
		return nvidia[0], nil
	case err != nil:
		return Adapter{}, fmt.Errorf("an index is in CUDA's order, not Vulkan's, and %w", err)
	case len(named) == 0:
		return Adapter{}, errors.New("CUDA finds no such GPU")
	case slices.Contains(uuids, ""):
		return Adapter{}, errors.New("the adapters' UUIDs cannot be had from Vulkan")
	}
	for _, prefix := range named {
		fits := func(uuid string) bool { return strings.HasPrefix(uuid, prefix) }
		first := slices.IndexFunc(uuids, fits)
		if first < 0 {
			continue
		}
		// A card whose driver is installed twice is listed twice, with one UUID.
		if slices.ContainsFunc(uuids, func(uuid string) bool { return fits(uuid) && uuid != uuids[first] }) {
			return Adapter{}, fmt.Errorf("several UUIDs begin with %s", prefix)
		}
		return nvidia[first], nil
	}
	return Adapter{}, fmt.Errorf("no Vulkan adapter has the UUID %s (a MIG instance seldom has an adapter)", named[0])
}

// namedUUIDs gives the starts of the UUIDs in VisibleVariable. Only an index needs CUDA, which is slow to start.
func (a Allotment) namedUUIDs() ([]string, error) {
	var uuids []string
	for entry := range strings.SplitSeq(strings.Trim(a.visible, ", "), ",") {
		match := uuidEntry.FindStringSubmatch(strings.TrimSpace(entry))
		if match == nil {
			return a.cuda(a.visible)
		}
		uuids = append(uuids, strings.ToLower(match[1]))
	}
	return uuids, nil
}

// identify gives each adapter's UUID, or "". A runtime keeps Vulkan's order but may leave a device out,
// so those of one name are paired off only if both have as many.
func (a Allotment) identify(adapters []Adapter) []string {
	known := map[string][]string{}
	for _, id := range a.vulkan() {
		known[id.name] = append(known[id.name], id.uuid)
	}
	places := map[string][]int{}
	for i, adapter := range adapters {
		places[adapter.Name] = append(places[adapter.Name], i)
	}
	uuids := make([]string, len(adapters))
	for name, at := range places {
		if len(at) != len(known[name]) {
			continue
		}
		for i, place := range at {
			uuids[place] = known[name][i]
		}
	}
	return uuids
}

func (a Allotment) refuse(all []Adapter, why error) error {
	var list strings.Builder
	for i, uuid := range a.identify(all) {
		list.WriteString("\n  " + all[i].Name)
		if uuid != "" && a.isNVIDIA(all[i]) {
			list.WriteString(": GPU-" + uuid)
		}
	}
	return fmt.Errorf("cannot tell which GPU is meant by %s: %w. Set %s to a GPU's UUID, or %s to a part of a name "+
		"that only one adapter has, or unset both to take the first of these:%s",
		a, why, VisibleVariable, AdapterVariable, list.String())
}
