package gpu

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// card is an imitated GPU.
type card = identity

var (
	h100A    = card{"NVIDIA H100", nvidiaVendor, "aa11-0"}
	h100B    = card{"NVIDIA H100", nvidiaVendor, "aa22-0"}
	h100C    = card{"NVIDIA H100", nvidiaVendor, "cc33-0"}
	a100     = card{"A100-SXM4", nvidiaVendor, "dd44-0"} // only its vendor says whose it is
	radeon   = card{"AMD Radeon", 0x1002, "ee55-0"}
	llvmpipe = card{"llvmpipe", 0x10005, "ff66-0"}
)

// adaptersOf keeps each card's UUID in Driver, for the test alone to tell them apart by.
func adaptersOf(cards ...card) []Adapter {
	var adapters []Adapter
	for _, c := range cards {
		adapters = append(adapters, Adapter{Name: c.name, Driver: c.uuid, API: "vulkan", Hardware: c != llvmpipe})
	}
	return adapters
}

const unset = "(unset)"

type allotmentCase struct {
	name            string
	visible, wanted string
	machine         []card
	vulkan          []card // the machine's, if nil
	cuda            []card // those that it sees; if nil it does not answer

	takes   []card
	refuses string
}

func (c allotmentCase) allotment(t *testing.T) Allotment {
	t.Setenv(AdapterVariable, c.wanted)
	t.Setenv(VisibleVariable, c.visible)
	if c.visible == unset {
		require.NoError(t, os.Unsetenv(VisibleVariable))
	}
	a := Allotted()
	a.vulkan = func() []identity {
		if c.vulkan == nil {
			return c.machine
		}
		return c.vulkan
	}
	a.cuda = func(string) (uuids []string, err error) {
		if c.cuda == nil {
			return nil, errNoCUDA
		}
		for _, seen := range c.cuda {
			uuids = append(uuids, seen.uuid)
		}
		return uuids, nil
	}
	return a
}

func TestTheAllottedGPUIsTakenOrNoneIsGuessedAt(t *testing.T) {
	node := []card{radeon, h100A, a100, h100B, h100C, llvmpipe}
	container, others, none := []card{h100B, llvmpipe}, []card{radeon, llvmpipe}, []card{}
	onlyA, onlyB, onlyC := []card{h100A}, []card{h100B}, []card{h100C}
	for _, c := range []allotmentCase{
		{name: "unset", visible: unset, machine: node, takes: node},
		{name: "empty", visible: "", machine: node, takes: others},
		{name: "negative", visible: "-1,0", machine: node, takes: others},
		{name: "Slurm's none", visible: "NoDevFiles", machine: node, takes: others},
		{name: "hidden by name", visible: "-1", machine: container, vulkan: none, takes: []card{llvmpipe}},
		{name: "no NVIDIA", visible: "1", machine: others, takes: others},

		{name: "CUDA's order", visible: "0", machine: node, cuda: onlyC, takes: onlyC},
		{name: "the first of several", visible: "2,0", machine: node, cuda: []card{h100B, h100A}, takes: onlyB},
		{name: "the first that Vulkan has", visible: "0,1", machine: container, cuda: node[1:], takes: onlyB},
		{name: "no CUDA", visible: "0", machine: node, refuses: "not Vulkan's, and CUDA's driver does not answer"},
		{name: "past the end", visible: "7", machine: node, cuda: none, refuses: "no such GPU"},
		{name: "nonsense", visible: "all", machine: container, cuda: none, refuses: "no such GPU"},

		{name: "UUID", visible: "GPU-AA22-0", machine: node, takes: onlyB},
		{name: "short UUIDs", visible: "GPU-dd, GPU-cc,", machine: node, takes: []card{a100}},
		{name: "too short", visible: "GPU-aa", machine: node, refuses: "several UUIDs begin with aa"},
		{name: "listed twice", visible: "GPU-aa", machine: []card{h100A, h100A}, takes: onlyA},
		{name: "another's UUID", visible: "GPU-cc33-0", machine: container, refuses: "has the UUID cc33-0"},
		{name: "MIG", visible: "MIG-1234", machine: container, refuses: "has the UUID 1234"},
		{name: "MIG, by its card", visible: "MIG-GPU-aa22-0/1/0", machine: container, refuses: "MIG instance"},
		{name: "no UUIDs", visible: "GPU-aa22", machine: node, vulkan: none, refuses: "cannot be had"},
		{name: "one left out", visible: "GPU-aa11", machine: container, vulkan: node, refuses: "cannot be had"},

		{name: "alone", visible: "0", machine: container, cuda: onlyB, takes: onlyB},
		{name: "alone, no CUDA", visible: "0", machine: container, takes: onlyB},
		{name: "alone, no UUID", visible: "0", machine: container, vulkan: none, cuda: onlyB, takes: onlyB},
		{name: "alone, but not CUDA's", visible: "0", machine: container, cuda: onlyA, refuses: "UUID aa11-0"},
		{name: "alone, the host's index", visible: "3", machine: container, refuses: "does not answer"},
		{name: "alone only by name", visible: "0", wanted: "NVIDIA", machine: node, refuses: "does not answer"},

		{name: "by name", visible: unset, wanted: "h100", machine: node, takes: []card{h100A, h100B, h100C}},
		{name: "one name wins", visible: "-1", wanted: "a100", machine: node, takes: []card{a100}},
		{name: "one name needs no CUDA", visible: "1", wanted: "radeon", machine: node, takes: []card{radeon}},
		{name: "both", visible: "1", wanted: "h100", machine: node, cuda: onlyB, takes: onlyB},
		{name: "at odds", visible: "GPU-dd", wanted: "h100", machine: node, refuses: "has the UUID dd"},
		{name: "misspelt", visible: "0", wanted: "h1000", machine: node, refuses: "no adapter has that name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			allowed, err := c.allotment(t).Among(adaptersOf(c.machine...))
			if c.refuses != "" {
				require.ErrorContains(t, err, c.refuses)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, adaptersOf(c.takes...), allowed)
		})
	}
}

func TestARefusalSaysWhatToSet(t *testing.T) {
	c := allotmentCase{visible: "1", machine: []card{h100A, h100B, llvmpipe}}
	_, err := c.allotment(t).Among(adaptersOf(c.machine...))
	require.Error(t, err)
	assert.Regexp(t, "CUDA_VISIBLE_DEVICES=1: .* Set CUDA_VISIBLE_DEVICES to .* DOPPLERNB_ADAPTER to", err.Error())
	assert.Contains(t, err.Error(), "\n  NVIDIA H100: GPU-aa11-0\n  NVIDIA H100: GPU-aa22-0\n  llvmpipe")
}

func TestAnAllotmentIsUnmetWhereVulkanLacksNVIDIA(t *testing.T) {
	for visible, unmet := range map[string]bool{unset: false, "": false, "-1": false, "0": true, "MIG-1": true} {
		a := allotmentCase{visible: visible}.allotment(t)
		assert.Equal(t, unmet, a.Unmet(adaptersOf(radeon, llvmpipe)), visible)
		assert.False(t, a.Unmet(adaptersOf(h100A)), visible)
	}
}

func TestVulkanIdentifiesTheAdaptersOfBothRuntimes(t *testing.T) {
	for _, runtime := range []string{Linked, Current} {
		adapter := bestAdapter(t, runtime)
		if adapter.API != "vulkan" {
			t.Skip("the adapter is not Vulkan's")
		}
		var found identity
		for _, id := range vulkanIdentities() {
			if id.name == adapter.Name {
				found = id
			}
		}
		require.Equal(t, adapter.Name, found.name, runtime)
		assert.NotEmpty(t, strings.Trim(found.uuid, "0-"))
		if strings.HasPrefix(adapter.Name, llvmpipe.name) {
			assert.Equal(t, llvmpipe.vendor, found.vendor)
			assert.Regexp(t, "^6d657361-", found.uuid) // "mesa"
		}
	}
}

// imitatedCUDA has two GPUs, whose handles are not their indices, and starts with a status.
func imitatedCUDA(t *testing.T, status int) *cudaDriver {
	return &cudaDriver{file: libraryOf(t, fmt.Sprintf(`
		int cuInit(unsigned flags) { return %d; }
		int cuDeviceGetCount(int *count) { *count = 2; return 0; }
		int cuDeviceGet(int *device, int index) { *device = 0xb0 - 16 * index; return 0; }
		int cuDeviceGetUuid_v2(char *uuid, int device) {
			for (int i = 0; i < 16; i++) uuid[i] = device + i;
			return 0;
		}`, status))}
}

func TestCUDAGivesItsGPUsInItsOrderForOneValue(t *testing.T) {
	cuda := imitatedCUDA(t, 0)
	uuids, err := cuda.uuids("1,0")
	require.NoError(t, err)
	assert.Equal(t, []string{"b0b1b2b3-b4b5-b6b7-b8b9-babbbcbdbebf", "a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf"}, uuids)
	_, err = cuda.uuids("0")
	assert.ErrorContains(t, err, `keeps the earlier "1,0"`)
	assert.NotErrorIs(t, err, errNoCUDA)

	uuids, err = imitatedCUDA(t, 100).uuids("7")
	require.NoError(t, err)
	assert.Empty(t, uuids)

	for _, broken := range []*cudaDriver{imitatedCUDA(t, 999), {file: libraryOf(t, "int a;")}, {file: "/absent.so"}} {
		_, err = broken.uuids("0")
		assert.ErrorIs(t, err, errNoCUDA)
	}
}
