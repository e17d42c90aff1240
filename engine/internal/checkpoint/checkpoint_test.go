package checkpoint_test

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
)

type files = map[string]string

const (
	oneWeight     = "\x36\x00\x00\x00\x00\x00\x00\x00" + `{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}` + "\x00\x00\x80\x3f"
	tokenizerJSON = `{"model": {"vocab": {"a": 0, "<s>": 1, "</s>": 2, "<turn>": 3}, "merges": []},
		"added_tokens": [{"id": 1, "content": "<s>", "special": true}],
		"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
			"special_tokens": {"<s>": {"ids": [1]}}}}`
)

// model returns the files of the least model, with more or other files.
func model(more files) files {
	all := files{"config.json": "{}", "model.safetensors": oneWeight}
	maps.Copy(all, more)
	return all
}

func open(t *testing.T, contents files) *checkpoint.Checkpoint {
	c, err := checkpoint.Open(checkpointtest.Write(t, t.TempDir(), contents))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func TestEndTokensComeFromEveryFile(t *testing.T) {
	c := open(t, model(files{
		"config.json":            "\ufeff" + `{"eos_token_id": 2, "top_k": 9, "text_config": {"eos_token_id": [7, -1]}}`,
		"generation_config.json": "{\r\n" + `"eos_token_id": [5, 2], "do_sample": true, "temperature": 0.6, "top_p": null, "stop_strings": "END", "new": 1}`,
		"tokenizer_config.json":  `{"eos_token": "<turn>"}`,
		"tokenizer.json":         tokenizerJSON,
	}))
	assert.Equal(t, checkpoint.Generation{EndTokens: []int{2, 3, 5, 7}, StopStrings: []string{"END"}, Sample: new(true), Temperature: new(0.6)}, c.Generation)
	assert.Equal(t, byte('{'), c.Config[0])

	older := open(t, model(files{"config.json": `{"top_k": 9, "eos_token_id": null}`}))
	assert.Equal(t, checkpoint.Generation{TopK: new(9)}, older.Generation)
}

func TestAChatHasOneBOS(t *testing.T) {
	c := open(t, model(files{
		"tokenizer.json": tokenizerJSON, "tokenizer_config.json": `{"bos_token": "<s>"}`,
		"chat_template.jinja": "{{ bos_token + messages[0].content }}",
	}))
	template, err := c.Chat()
	require.NoError(t, err)
	prompt, err := template.Render([]chat.Message{{Role: "user", Content: "a"}}, nil)
	require.NoError(t, err)
	tokenizer, err := c.Tokenizer()
	require.NoError(t, err)
	ids, err := tokenizer.EncodeBare(prompt)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 0}, ids)
}

func TestAModelOpensWithoutItsTextParts(t *testing.T) {
	c := open(t, model(files{"tokenizer.model": "protobuf", "chat_template.jinja": "{% if", "1_Pooling/config.json": "pooling"}))
	_, err := c.Tokenizer()
	assert.ErrorContains(t, err, "tokenizer.model: it is cut short")
	_, err = c.Chat()
	assert.ErrorContains(t, err, "chat_template.jinja: line 1")

	side, err := c.File("1_Pooling/config.json")
	require.NoError(t, err)
	assert.Equal(t, "pooling", string(side))
	_, err = c.File("absent.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = c.File("../config.json")
	assert.ErrorContains(t, err, "outside the model's folder")

	for _, name := range []string{"config.json", "model.safetensors"} {
		named, err := checkpoint.Open(filepath.Join(c.Path, name))
		require.NoError(t, err)
		assert.Equal(t, []string{"w"}, named.Weights.Names())
		require.NoError(t, named.Close())
	}
}

func TestWhatIsNoModelIsExplained(t *testing.T) {
	for message, contents := range map[string]files{
		"is not a model's folder":        {"notes.txt": ""},
		"is a LoRA adapter":              {"adapter_config.json": "{}"},
		"is a diffusion pipeline":        {"model_index.json": "{}"},
		"pytorch_model.bin is empty":     {"config.json": "{}", "pytorch_model.bin": ""},
		"config.json: line 1":            model(files{"config.json": "{"}),
		`"temperature" cannot be a JSON`: model(files{"generation_config.json": `{"temperature": "warm"}`}),
	} {
		_, err := checkpoint.Open(checkpointtest.Write(t, t.TempDir(), contents))
		assert.ErrorContains(t, err, message)
	}
}

// repository returns files with these names and unlike contents, with some that have given contents.
func repository(names string, given files) files {
	all := files{}
	for _, name := range strings.Fields(names) {
		all[name] = name
	}
	maps.Copy(all, given)
	return all
}

func TestFetchTakesOnlyWhatIsNeeded(t *testing.T) {
	sharded := repository(`config.json tokenizer.json chat_template.jinja README.md pytorch_model.bin onnx/model.onnx a.safetensors b.safetensors
		consolidated.safetensors m-Q4_K_M.gguf`, files{"model.safetensors.index.json": `{"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}`})
	embedder := repository("config.json model.safetensors 1_Pooling/config.json 2_Dense/config.json 2_Dense/model.safetensors old/config.json",
		files{"modules.json": `[{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}, {"path": "3_Normalize"}]`})
	quantised := repository("config.json m-Q4_K_M.gguf m-Q8_0-00001-of-00002.gguf m-Q8_0-00002-of-00002.gguf mmproj-Q8_0.gguf", nil)
	drafted := repository("m-MTP-Q8_0.gguf mtp-m-Q8_0.gguf eagle3-m-Q8_0.gguf d/dflash-m-Q4_K_M.gguf DSpark-m-Q8_0.gguf", nil)
	pipeline := repository(`model_index.json all.safetensors unet/config.json vae/config.json vae/diffusion_pytorch_model.safetensors
		vae/diffusion_pytorch_model.fp16.safetensors`, nil)
	doppler := repository("models/m/shard.bin models/m/tokenizer.json models/other/shard.bin",
		files{"models/m/manifest.json": `{"version": 1, "shards": [{"filename": "shard.bin"}], "tokenizer": {"file": "tokenizer.json"}}`})
	for _, c := range []struct {
		files              files
		suffix, path, want string
	}{
		{sharded, "", "", "a.safetensors b.safetensors chat_template.jinja config.json model.safetensors.index.json tokenizer.json"},
		{sharded, ":q4_k_m", "m-Q4_K_M.gguf", "m-Q4_K_M.gguf"},
		{embedder, "@refs/pr/1", "", "1_Pooling/config.json 2_Dense/config.json 2_Dense/model.safetensors config.json model.safetensors modules.json"},
		{quantised, "", "m-Q4_K_M.gguf", "m-Q4_K_M.gguf"},
		{quantised, "/m-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-Q4_K_M.gguf"},
		{quantised, "@main:Q8_0", "m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00001-of-00002.gguf m-Q8_0-00002-of-00002.gguf"},
		{drafted, "", "m-MTP-Q8_0.gguf", "m-MTP-Q8_0.gguf"},
		{drafted, ":Q8_0", "m-MTP-Q8_0.gguf", "m-MTP-Q8_0.gguf"},
		{drafted, "/mtp-m-Q8_0.gguf", "mtp-m-Q8_0.gguf", "mtp-m-Q8_0.gguf"},
		{pipeline, "", "vae", "vae/config.json vae/diffusion_pytorch_model.safetensors"},
		{doppler, "/models/m", "models/m", "models/m/manifest.json models/m/shard.bin models/m/tokenizer.json"},
		{repository("config.json pytorch_model.bin training_args.bin", nil), "", "", "config.json pytorch_model.bin"},
		{
			repository("config.json a.bin b.bin", files{"pytorch_model.bin.index.json": `{"weight_map": {"x": "a.bin"}}`}),
			"", "", "a.bin config.json pytorch_model.bin.index.json",
		},
		{
			repository("config.json model.safetensors D/config.json D/pytorch_model.bin", files{"modules.json": `[{"path": "D"}]`}),
			"", "", "D/config.json D/pytorch_model.bin config.json model.safetensors modules.json",
		},
		{repository("adapter_config.json adapter_model.safetensors optimizer.pt", nil), "", "", "adapter_config.json adapter_model.safetensors"},
	} {
		server := hubtest.New(t, c.files)
		for _, offline := range []string{"0", "1"} {
			t.Setenv("HF_HUB_OFFLINE", offline)
			path, err := checkpoint.Fetch(t.Context(), hubtest.Repository+c.suffix, checkpoint.Options{Subfolder: "vae"})
			require.NoError(t, err, c.want)
			assert.True(t, strings.HasSuffix(path, filepath.Join(server.Commit(), c.path)), path)
		}
		assert.Equal(t, strings.Fields(c.want), slices.Sorted(slices.Values(server.Downloads())))
	}
}

func TestAnIDNeedsNoOwner(t *testing.T) {
	server := hubtest.New(t, model(files{"README.md": "", "tokenizer.json": strings.Repeat(" ", 2000)}))
	for _, offline := range []string{"0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		path, err := checkpoint.Fetch(t.Context(), hubtest.OldName+"@main", checkpoint.Options{})
		require.NoError(t, err)
		assert.Contains(t, path, "models--"+hubtest.OldName, "which is where huggingface_hub keeps it")
	}
	assert.ElementsMatch(t, []string{"config.json", "tokenizer.json", "model.safetensors"}, server.Downloads())
	_, err := checkpoint.Fetch(t.Context(), "typo", checkpoint.Options{})
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestASourceMeansTheSameFilesOffline(t *testing.T) {
	for wanted, names := range map[string]string{
		"m-Q4_K_M.gguf": "m-Q4_K_M.gguf m-Q8_0.gguf",
		"config.json":   "config.json model.safetensors m-Q8_0.gguf",
	} {
		hubtest.New(t, repository(names, nil))
		_, err := checkpoint.Fetch(t.Context(), hubtest.Repository+":Q8_0", checkpoint.Options{})
		require.NoError(t, err)
		t.Setenv("HF_HUB_OFFLINE", "1")
		_, err = checkpoint.Fetch(t.Context(), hubtest.Repository, checkpoint.Options{})
		assert.ErrorContains(t, err, wanted+" has not been downloaded")
	}
}

func TestAFolderOfGGUFFilesMayHaveAConfig(t *testing.T) {
	gemma := checkpointtest.Read(t, checkpointtest.Unpack(t), "models", "gemma3.gguf")
	assert.Contains(t, string(open(t, files{"config.json": "{}", "m.gguf": gemma}).Config), "gemma3_text")
	assert.Equal(t, []string{"w"}, open(t, model(files{"m.gguf": gemma})).Weights.Names())
}

func TestAcceptRefusesBeforeTheWeights(t *testing.T) {
	server := hubtest.New(t, model(nil))
	_, err := checkpoint.Fetch(t.Context(), hubtest.Repository, checkpoint.Options{Accept: func(config []byte) error {
		return errors.New("no " + string(config))
	}})
	assert.EqualError(t, err, "owner/model: no {}")
	assert.Equal(t, []string{"config.json"}, server.Downloads())
}

func TestLocalSourcesComeFirst(t *testing.T) {
	hubtest.New(t, model(nil))
	folder := checkpointtest.Write(t, t.TempDir(), files{"owner/model/vae/config.json": "{}"})
	t.Chdir(folder)
	t.Setenv("HOME", folder)
	for _, source := range []string{"owner/model", "~/owner/model/vae/"} {
		path, err := checkpoint.Fetch(t.Context(), source, checkpoint.Options{Subfolder: "vae"})
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(folder, "owner/model/vae"), path)
	}
	for source, message := range map[string]string{
		"":                  "the source is empty",
		"typo":              "typo: file does not exist, so it was taken for a Hub id",
		"typo.pt":           `"typo.pt" is not a Hub id`,
		"./typo":            "typo does not exist",
		"owner/typo.gguf":   "typo.gguf does not exist, and",
		"owner/typo":        "typo: file does not exist, so it was taken for a Hub id",
		"owner/model:Q4_0":  "it has no GGUF file",
		"owner/model/other": `it has no file or folder "other"`,
	} {
		_, err := checkpoint.Fetch(t.Context(), source, checkpoint.Options{})
		assert.ErrorContains(t, err, message)
	}
}

func TestAFolderOfDraftsSaysWhatItHolds(t *testing.T) {
	drafts := files{"mtp-x-Q8_0.gguf": "", "README.md": ""}
	hubtest.New(t, drafts)
	const want = "its GGUF files, such as mtp-x-Q8_0.gguf, are drafts"
	_, err := checkpoint.Fetch(t.Context(), hubtest.Repository, checkpoint.Options{})
	assert.ErrorContains(t, err, want)
	_, err = checkpoint.Open(checkpointtest.Write(t, t.TempDir(), drafts))
	assert.ErrorContains(t, err, want)
}
