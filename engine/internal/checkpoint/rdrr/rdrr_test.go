package rdrr_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/rdrr"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	anyGemma = `.ffn.activation="gelu" .output.scaleEmbeddings=true .output.tieWordEmbeddings=true .attention.slidingWindow=4 `
	gemma    = anyGemma + `.normalization.rmsNormWeightOffset=true `
	gemma3   = gemma + `architecture.hiddenSize=4 architecture.numLayers=7 .rope.ropeTheta=30 .rope.ropeScalingType="linear" .rope.ropeScalingFactor=8 `
	gemma4   = anyGemma + `architecture.globalHeadDim=8 .attention.queryPreAttnScalar=1 .attention.valueNorm=true .rope.ropeTheta=30 .rope.ropeLocalTheta=5
		.rope.partialRotaryFactor=0.5 .rope.ropeFrequencyBaseDim=8 .layerPattern={"type":"every_n","period":2,"offset":1} `
	experts = `moeConfig={"numExperts":3,"numExpertsPerToken":2,"expertFormat":"mixtral"} `
)

// settings says, in Doppler's terms, what each tiny model's config says in transformers'.
var settings = map[string]string{
	"llama":       `architecture.hiddenSize=12 .rope.ropeTheta=30 .rope.ropeScalingType="linear" .rope.ropeScalingFactor=2`,
	"qwen2-fused": `.rope={"ropeTheta":30,"ropeScalingType":"yarn","ropeScalingFactor":4,"yarnOriginalMaxPos":16,"yarnBetaFast":2}`,
	"qwen3":       `.normalization.rmsNormEps=0.01`,
	"mixtral":     experts + `.normalization.rmsNormEps=1e-5 .rope.ropeTheta=1e6`,
	"qwen3moe":    experts,
	"gemma2": gemma + `architecture.hiddenSize=12 .attention.attnLogitSoftcapping=2 .output.finalLogitSoftcapping=3
		.layerPattern={"type":"alternating","globalPattern":"odd"}`,
	"gemma3": gemma3 + `.rope.ropeLocalTheta=5 .layerPattern={"type":"every_n","period":6,"offset":5}`,
	"embeddinggemma": gemma + `modelType="embedding" architecture.hiddenSize=12 .attention.causal=false .output.tieWordEmbeddings=false
		.rope.ropeTheta=1e6 .rope.ropeLocalTheta=10000`,
	"gemma4": gemma4 + `architecture.numLayers=4 architecture.numKvSharedLayers=2 architecture.hiddenSizePerLayerInput=3
		.ffn.useDoubleWideMlp=true .output.finalLogitSoftcapping=3`,
	"gemma4-experts": gemma4 + experts + `architecture.numGlobalKeyValueHeads=1`,
	"lfm2": `architecture.intermediateSize=6 .normalization.rmsNormEps=1e-5 .rope.ropeTheta=1e6 .output.tieWordEmbeddings=true
		.layerPattern={"type":"custom","layerTypes":["conv","full_attention"]}`,
	"qwen35": `architecture.headDim=12 architecture.linearNumKeyHeads=2 architecture.linearNumValueHeads=6 architecture.linearKeyHeadDim=3
		architecture.linearValueHeadDim=2 architecture.linearConvKernelDim=4 .attention={"queryPreAttnScalar":12,"attentionOutputGate":true}
		.normalization.rmsNormWeightOffset=true .rope={"ropeTheta":30,"partialRotaryFactor":0.5,"mropeSection":[1,1,1]}
		.layerPattern={"type":"custom","layerTypes":["linear_attention","full_attention"]}`,
}

func open(t *testing.T, folder string) *checkpoint.Checkpoint {
	c, err := checkpoint.Open(folder)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func TestEachFamilyComputesWhatTransformersDoes(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	for name, changes := range settings {
		t.Run(name, func(t *testing.T) {
			checkpointtest.FromTransformers(t, fixtures, name).Require(t, fromFixture(t, fixtures, name).write(changes))
		})
	}
}

func TestWrongGemma3ManifestWarnsAndCanBeMended(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	folder := fromFixture(t, fixtures, "gemma3").write(gemma3 + `.attention.slidingWindow=null .rope.ropeScalingType=null`)
	expected := checkpointtest.FromTransformers(t, fixtures, "gemma3")
	distance, warnings := expected.Run(t, folder)
	assert.Greater(t, distance, 0.01)
	assert.Contains(t, strings.Join(warnings, ""), "known to be wrong")

	distance, _ = expected.Run(t, folder, engine.Config("sliding_window", 4), engine.Config("sliding_window_pattern", 6),
		engine.Config("rope_local_base_freq", 5), engine.Config("rope_scaling", object{"rope_type": "linear", "factor": 8}))
	assert.Less(t, distance, 1e-4)
}

func TestLayouts(t *testing.T) {
	values := make([]float32, 900)
	for i := range values {
		values[i] = float32(i*7%16) - 8 // Q4_K holds 16 even levels almost exactly
	}
	matrix, table := weights.FromFloats("", values, 3, 300), weights.FromFloats("", values, 90, 10)
	a := newArtifact(t)
	a.add("row", matrix.As(weights.Q4K), matrix.Shape, "row")
	a.add("col", table.Transposed().As(weights.Q4K), table.Shape, "col")
	a.add("flat", matrix.Reshaped(900).As(weights.Q4K), []int{300, 1, 3}, nil)
	a.add("model.embed_tokens.weight", table.Transposed().As(weights.F16), []int{10, 90}, nil)
	c := open(t, a.write(`.output.embeddingTranspose=true`))
	for name, shape := range map[string][]int{"row": {3, 300}, "col": {90, 10}, "flat": {300, 1, 3}, "model.embed_tokens.weight": {90, 10}} {
		tensor, err := c.Weights.Get(name)
		require.NoError(t, err)
		assert.Equal(t, shape, tensor.Shape)
		assert.InDeltaSlice(t, values, tensor.Floats(), 0.5, name)
		assert.Equal(t, name == "row", tensor.Type == weights.Q4K, "only rows stay packed")
	}
}

// The digests are those that Doppler gives.
func TestDopplersBlake3(t *testing.T) {
	twoChunks := make([]byte, 1025)
	for i := range twoChunks {
		twoChunks[i] = byte(i % 251)
	}
	for data, digest := range map[string]string{
		"":                "fda1200e7626ed65703a9c8eb28987d8142bf29fcf7cf582e0c44cc7ad8a8ea8",
		"abc":             "46b20ea3c367f5c1f3d24a885eb5bf478b2b0002ac02c1087a7cafb5c5d703bf",
		string(twoChunks): "b74c0de1b15fd2449d0ca9d16e22a356275308cc3ca15c34659c6773168a5179",
	} {
		assert.Equal(t, digest, fmt.Sprintf("%x", rdrr.Blake3([]byte(data))))
	}
}

// lone returns an artifact with one tensor, w, in two shards.
func lone(t testing.TB) *artifact {
	a := newArtifact(t)
	a.add("w", weights.FromFloats("", make([]float32, 300), 3, 100), []int{3, 100}, nil)
	return a
}

func TestCorruptShardsAreRefusedUnderBothHashes(t *testing.T) {
	for _, algorithm := range []string{"sha256", "blake3"} {
		a := lone(t)
		if algorithm == "blake3" {
			a.sum = rdrr.Blake3
		}
		folder := a.write(fmt.Sprintf("hashAlgorithm=%q", algorithm))
		require.NoError(t, open(t, folder).Close())
		for contents, message := range map[string]string{
			strings.Repeat("x", 199): "shard_00001.bin has the " + algorithm + " hash",
			"short":                  "shard_00001.bin should have 199 bytes, but has 5",
		} {
			_, err := rdrr.Open(checkpointtest.Write(t, folder, map[string]string{"shard_00001.bin": contents}))
			assert.ErrorContains(t, err, message)
		}
	}
}

func TestOlderSpellings(t *testing.T) {
	a := lone(t)
	tensors, err := json.Marshal(a.manifest["tensors"])
	require.NoError(t, err)
	folder := a.write(`version="1" tensors=null tensorsFile="tensors.json" novelty=[1] eos_token_id=[5,1]`)
	c := open(t, checkpointtest.Write(t, folder, map[string]string{
		"manifest.json": "\ufeff" + strings.NewReplacer("filename", "fileName", ",", ",\r\n").Replace(checkpointtest.Read(t, folder, "manifest.json")),
		"tensors.json":  strings.ReplaceAll(string(tensors), "shardIndex", "shard"),
	}))
	assert.Equal(t, []string{"w"}, c.Weights.Names())
	assert.EqualValues(t, []int{1, 5}, c.Generation.EndTokens)
}

func TestOfADiffusionPipelineTheVAEIsOpened(t *testing.T) {
	a := lone(t)
	a.add("vae.decoder.bias", weights.FromFloats("", []float32{3}, 1), []int{1}, nil)
	c := open(t, a.write(`modelType="diffusion" architecture="diffusion" config={"diffusion":{"components":{"vae":{"config":{"latent_channels":4}}}}}`))
	assert.Equal(t, []string{"decoder.bias"}, c.Weights.Names())
	assert.JSONEq(t, `{"latent_channels": 4}`, string(c.Config))
}

var refusals = map[string]string{
	`version=2`:                              `its version is "2"`,
	`shards=[]`:                              "lists no shards",
	`totalSize=7`:                            "its totalSize is 7",
	`shards=[{"filename":"../shard.bin"}]`:   "outside the model's folder",
	`tokenizer={"file":"../tokenizer.json"}`: "outside the model's folder",
	`hashAlgorithm="md5"`:                    `hashAlgorithm is "md5"`,
	`inference=null`:                         "no inference block",
	`architecture.numLayers=1000000000`:      "positive numLayers",
	`architecture.headDim=64 .attention.queryPreAttnScalar=8`: "the square root of headDim",
	`.output.scaleEmbeddings=true`:                            "inference.output.scaleEmbeddings is not as that model has it",
	`.ffn.swigluLimit=7`:                                      "inference.ffn.swigluLimit",
	`.layerPattern.type="spiral"`:                             `layerPattern has type "spiral"`,
	`moeConfig={"expertFormat":"gpt-oss"}`:                    `expertFormat is "gpt-oss"`,
	`tensors.w.dtype="W4A16"`:                                 `tensor w: unknown number format "W4A16"`,
	`tensors.w.layout="column"`:                               `layout "column"`,
	`tensors.w.shape=[3,1000000]`:                             "but 1200 are stored",
	`tensors.w.size=1000000000000`:                            "more than the whole model's",
	`tensors.w.spans=[{"shard":9,"size":1200}]`:               "not placed in any of the shards",
	`tensors.w.spans=[{"shard":0,"size":1200}]`:               "but the file has only 1001",
}

func TestATokenizerThatIsNotReadLeavesAModel(t *testing.T) {
	c := open(t, lone(t).write(`tokenizer={"type":"sentencepiece","sentencepieceModel":"tokenizer.model","eosTokenId":7}`))
	_, err := c.Tokenizer()
	assert.ErrorContains(t, err, "sentencepiece tokenizer.model")
	assert.Contains(t, c.Generation.EndTokens, 7)
}

func TestBadManifestsAreRefusedByName(t *testing.T) {
	for changes, message := range refusals {
		_, err := rdrr.Open(lone(t).write(changes))
		assert.ErrorContains(t, err, message, changes)
		assert.ErrorContains(t, err, "manifest.json", changes)
	}
}

var bundled = map[string]string{"tokenizer.json": `{"model": {"vocab": {"a": 0, "<bos>": 1, "<eos>": 2}, "merges": []},
	"added_tokens": [{"id": 1, "content": "<bos>", "special": true}]}`}

// The expected prompts are those of each family's released template.
func TestTokenizerAndNamedTemplates(t *testing.T) {
	conversation := []chat.Message{{Role: "system", Content: "S"}, {Role: "user", Content: "U"}, {Role: "assistant", Content: "A"}, {Role: "user", Content: "V"}}
	const chatML = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n"
	header := strings.NewReplacer("[", "<|start_header_id|>", "]", "<|end_header_id|>\n\n", ".", "<|eot_id|>")
	for name, want := range map[string]string{
		"chatml": "<bos>" + chatML,
		"qwen":   chatML + "<think>\n\n</think>\n\n",
		"llama3": header.Replace("<|begin_of_text|>[system]S.[user]U.[assistant]A.[user]V.[assistant]"),
		"gemma":  "<bos><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n",
		"gemma4": "<bos><|turn>system\nS<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\nA<turn|>\n<|turn>user\nV<turn|>\n<|turn>model\n",
		"gpt-oss": "<|start|>system<|message|>S<|end|><|start|>user<|message|>U<|end|><|start|>assistant<|channel|>final<|message|>A<|end|>" +
			"<|start|>user<|message|>V<|end|><|start|>assistant<|channel|>final<|message|>",
	} {
		prompt, err := namedTemplate(t, name).Render(conversation, nil)
		require.NoError(t, err)
		assert.Equal(t, want, prompt, name)
	}

	translator := namedTemplate(t, "translategemma")
	prompt, err := translator.Render(conversation[1:2], object{"source_lang_code": "en", "target_lang_code": "pt_BR"})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^<bos><start_of_turn>user\nYou are a professional English \(en\) to Portuguese \(pt-BR\) translator\..*`+
		`English text into Portuguese:\n\n\nU<end_of_turn>\n<start_of_turn>model\n$`, prompt)
	_, err = translator.Render(conversation[1:2], nil)
	assert.ErrorContains(t, err, "needs the variables source_lang_code and target_lang_code")
}

func namedTemplate(t *testing.T, name string) *chat.Template {
	folder := lone(t).write(fmt.Sprintf(`tokenizer={"type":"bundled","file":"tokenizer.json","addBosToken":true,"addEosToken":true} .chatTemplate.type=%q`, name))
	c := open(t, checkpointtest.Write(t, folder, bundled))
	own, err := c.Tokenizer()
	require.NoError(t, err)
	ids, err := own.Encode("a")
	require.NoError(t, err)
	require.Equal(t, []int{1, 0, 2}, ids)
	template, err := c.Chat()
	require.NoError(t, err)
	return template
}

func FuzzManifest(f *testing.F) {
	folder := checkpointtest.Write(f, lone(f).write(""), bundled)
	for changes := range refusals {
		f.Add(checkpointtest.Read(f, lone(f).write(changes), "manifest.json"))
	}
	f.Add(checkpointtest.Read(f, lone(f).write(`tokenizer={"file":"tokenizer.json","addBosToken":true} .output.embeddingTranspose=true`), "manifest.json"))
	f.Fuzz(func(t *testing.T, manifest string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "manifest.json"), []byte(manifest), 0o600))
		c, err := checkpoint.Open(folder)
		if err != nil {
			return
		}
		defer c.Close()
		checkpointtest.RequireReadable(t, c.Weights)
	})
}
