package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch/vae"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/picture"
)

const vaeWeights = "diffusion_pytorch_model.safetensors"

func vaeFile(name ...string) string { return string(must(os.ReadFile(vaeFixture(name...)))) }

func folderOf(t *testing.T, files map[string]string) string {
	folder, tree := t.TempDir(), fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	require.NoError(t, os.CopyFS(folder, tree))
	return folder
}

// writeRDRR writes a fixture as the VAE of one of Doppler's diffusion pipelines, but for the weights with a prefix.
func writeRDRR(t *testing.T, name, without string) string {
	type object = map[string]any
	set, tensors, shard := must(weights.Open(vaeFixture(name))), object{}, []byte{}
	defer set.Close()
	for _, name := range set.Names() {
		if w := must(set.Get(name)); !strings.HasPrefix(name, without) {
			tensors["vae."+name] = object{"shape": w.Shape, "size": w.Size(), "dtype": "F16", "shard": 0, "offset": len(shard)}
			shard = append(shard, w.Bytes()...)
		}
	}
	manifest := must(json.Marshal(object{
		"version": 1, "modelType": "diffusion", "architecture": "diffusion", "hashAlgorithm": "sha256", "totalSize": len(shard), "tensors": tensors,
		"shards": []object{{"filename": "shard_00000.bin", "size": len(shard), "hash": fmt.Sprintf("%x", sha256.Sum256(shard))}},
		"config": object{"diffusion": object{"components": object{"vae": object{"config": json.RawMessage(vaeFile(name, "config.json"))}}}},
	}))
	return folderOf(t, map[string]string{"manifest.json": string(manifest), "shard_00000.bin": string(shard)})
}

func TestAVAELoadsInEveryForm(t *testing.T) {
	want, config := diffusers("kl_sd"), vaeFile("kl_sd", "config.json")
	pipeline := map[string]string{
		"model_index.json": "{}", "unet/config.json": "{}", "unet/" + vaeWeights: "large", "vae/config.json": config, "vae/" + vaeWeights: vaeFile("kl_sd", vaeWeights),
	}
	hub := hubtest.New(t, pipeline)
	oldNames := folderOf(t, map[string]string{"config.json": config, "old.safetensors": vaeFile("old_names.safetensors")})
	var warnings []string
	for _, v := range []*VAE{
		loadVAE(t, device.CPU, folderOf(t, pipeline)),
		loadVAE(t, device.CPU, hubtest.Repository),
		loadVAE(t, device.CPU, writeRDRR(t, "kl_sd", "none")),
		loadVAE(t, device.CPU, filepath.Join(oldNames, "old.safetensors")),
		loadVAE(t, device.CPU, vaeFixture("single_file.safetensors"), Config("norm_num_groups", 4), OnWarning(func(w string) { warnings = append(warnings, w) })),
	} {
		requireClose(t, want[vae.DecoderOutput], must(v.Decode(t.Context(), want[vae.DecoderInput].Unsqueeze(0))).Tensor())
		requireClose(t, want[vae.EncoderOutput], must(v.Encode(t.Context(), must(picture.FromTensor(want[vae.EncoderInput])))))
	}
	assert.ElementsMatch(t, []string{"vae/config.json", "vae/" + vaeWeights}, hub.Downloads())
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "does not say how its latents are scaled")
}

func TestAVAEMayLackItsEncoder(t *testing.T) {
	v, want := loadVAE(t, device.CPU, writeRDRR(t, "kl_sd", "encoder.")), diffusers("kl_sd")
	decoded := must(v.Decode(t.Context(), want[vae.DecoderInput]))
	requireClose(t, want[vae.DecoderOutput], decoded.Tensor())
	assert.ErrorContains(t, errorOf(v.Encode(t.Context(), decoded)), "only the weights of a decoder")
}
