package device

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
)

func TestARefusedGPUIsNoReasonToTakeTheProcessor(t *testing.T) {
	if len(gpu.Adapters()) == 0 && os.Getenv("CI") == "" {
		t.Skip("no adapter")
	}
	t.Setenv("DOPPLERNB_BACKEND", "")
	t.Setenv(gpu.VisibleVariable, "0")
	t.Setenv(gpu.AdapterVariable, "abacus")
	for _, choice := range []Choice{{}, {RequireGPU: true}, {Backend: WebGPU}} {
		_, err := choice.Open()
		assert.ErrorContains(t, err, "cannot tell which GPU is meant", "%+v", choice)
	}
	_, err := Choice{Backend: CPU}.Open()
	require.NoError(t, err)

	// The refusal is not kept, since a cell can mend the variables.
	t.Setenv(gpu.VisibleVariable, "-1")
	t.Setenv(gpu.AdapterVariable, "")
	_, err = Choice{}.Open()
	require.NoError(t, err)
}

func TestAUserHearsOfAnAllottedGPUThatVulkanLacks(t *testing.T) {
	t.Setenv("DOPPLERNB_BACKEND", "")
	t.Setenv(gpu.AdapterVariable, "")
	t.Setenv(gpu.VisibleVariable, "0")
	if adapters := gpu.Adapters(); len(adapters) > 0 && adapters[0].Hardware {
		t.Skip("this needs a machine with no GPU")
	}
	assert.Regexp(t, "CUDA_VISIBLE_DEVICES=0 .* Vulkan finds none, so this runs on cpu", Choice{}.Notice(cpu.Open()))
	assert.Empty(t, Choice{Backend: CPU}.Notice(cpu.Open()))
	t.Setenv(gpu.VisibleVariable, "")
	assert.Empty(t, Choice{}.Notice(cpu.Open()))
}
