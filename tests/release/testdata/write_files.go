// This program saves one file of each kind that users keep, and in expected.json what each holds.
// record.sh runs it in the release's tree, with the folder to write to, and with HF_HUB_CACHE an empty folder.
package main

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const prompt = "The quick"

// louder is wrong on purpose, so that the logits show whether it ran, and with the saved constant.
const louder = `//! op linear
//! grid groups(N, THREADS), T
override K: u32;
override N: u32;
override THREADS: u32 = 64;
override GAIN: f32 = 1.0;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N { return; }
    var sum = bias_at(0u, id.x);
    for (var k = 0u; k < K; k += 8u) { sum += dot8(x_at8(id.y, k), w_at8(id.x, k)); }
    y_set(id.y, id.x, GAIN * sum);
}
`

var ctx = context.Background()

func main() {
	to := func(name string) string { return filepath.Join(os.Args[1], name) }

	hub := http.NewServeMux()
	offer(hub, "release/llama", "engine/internal/arch/testdata/models/llama",
		"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
	offer(hub, "release/vae", "engine/internal/vae/testdata/kl_means",
		"config.json", "diffusion_pytorch_model.safetensors")
	server := httptest.NewServer(hub)
	defer server.Close()
	check(os.Setenv("HF_ENDPOINT", server.URL))
	m := must(engine.Load(ctx, "release/llama", engine.Backend("cpu")))
	vae := must(engine.LoadVAE(ctx, "release/vae", engine.Backend("cpu")))

	x := tensor.New([]float32{0, -1.5, 1e-40, math.MaxFloat32, float32(math.Inf(-1)), math.Pi}, 2, 1, 3)
	check(x.Save(to("tensor.npy")))
	check(x.Save(to("tensor.safetensors")))
	check(tensor.SaveAll(to("tensors.safetensors"), map[string]*tensor.Tensor{"x": x, "range": tensor.Range(4)}))

	latents := tensor.Noise(1, vae.Config.LatentChannels, 2, 3)
	check(latents.Save(to("latents.npy")))
	traces := map[string]*engine.Trace{
		"generation.safetensors": generate(m, "layer.1.* logits").Trace,
		"positions.safetensors":  must(m.Trace(ctx, prompt, "layer.*.layer_out", engine.Positions(1, -1))),
		"vae.safetensors":        must(vae.Trace(ctx, latents, "decoder.conv_* decoder.mid_block")),
	}
	described := map[string]any{}
	for name, trace := range traces {
		check(trace.Save(to(name)))
		described[name] = describe(trace)
	}

	path := usersPath()
	check(path.Save(to("path.json")))
	onPath := must(m.With(ctx, engine.Backend("webgpu"), engine.Path(path)))
	check(generate(onPath, "logits").Trace.Save(to("on_path.safetensors")))

	expected := map[string]any{"Prompt": prompt, "Path": path, "Traces": described}
	check(os.WriteFile(to("expected.json"), append(must(json.Marshal(expected)), '\n'), 0o644))
}

func generate(m *engine.Model, keep string) *engine.Generation {
	// With no end tokens the trace is sure to have decode steps.
	options := []engine.Option{engine.MaxTokens(4), engine.EndTokens(), engine.Temperature(0), engine.Keep(keep)}
	return must(m.Generate(ctx, prompt, options...))
}

// usersPath has a kernel written from nothing, and an edited copy of a built-in one that reads rows and the cache.
func usersPath() *engine.KernelPath {
	product := must(engine.Kernel(louder)).Named("louder").Set("GAIN", 3)
	copied := must(engine.BuiltinKernel("attention_streaming")).Source + "// A user's copy.\n"
	attention := must(engine.Kernel(copied)).Named("my_attention")

	path := must(engine.ReadPath("exact"))
	path = must(path.Set("id", "mine"))
	path = must(path.Use(product, "down_proj", []int{1}))
	path = must(path.Use(attention, "attention", nil))
	return must(path.Use(must(engine.BuiltinKernel("matvec_row")).Set("LANES", 32), "o_proj", nil, engine.DecodePhase))
}

func describe(trace *engine.Trace) map[string]any {
	var tensors []map[string]any
	for _, name := range trace.Names() {
		x := must(trace.Get(name))
		positions := must(trace.Positions(name))
		digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, x.Floats())))
		entry := map[string]any{"Name": name, "Shape": x.Shape(), "Positions": positions, "Digest": digest}
		tensors = append(tensors, entry)
	}
	return map[string]any{"Tokens": trace.Tokens, "Pieces": trace.Pieces, "Tensors": tensors}
}

// offer adds a repository to the mock Hub. It also lists a file that nothing downloads, so that only the cache's list
// of names knows of it.
func offer(hub *http.ServeMux, repository, folder string, names ...string) {
	commit := fmt.Sprintf("%x", sha1.Sum([]byte(repository)))
	listing := []map[string]any{{"type": "file", "path": "absent-Q8_0.gguf", "size": 1, "oid": strings.Repeat("0", 40)}}
	answer := func(path string, content []byte) {
		hub.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { must(w.Write(content)) })
	}
	for _, name := range names {
		content := must(os.ReadFile(filepath.Join(folder, name)))
		hash := fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
		entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": hash}
		if strings.HasSuffix(name, ".safetensors") {
			entry["lfs"] = map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(content))}
		}
		listing = append(listing, entry)
		answer("/"+repository+"/resolve/"+commit+"/"+name, content)
	}
	answer("/api/models/"+repository+"/revision/main", must(json.Marshal(map[string]string{"sha": commit})))
	answer("/api/models/"+repository+"/tree/"+commit, must(json.Marshal(listing)))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
