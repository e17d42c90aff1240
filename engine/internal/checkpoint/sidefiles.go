package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

const (
	tokenizerConfigFile = "tokenizer_config.json"
	tokenMapFile        = "special_tokens_map.json"
)

// keptFiles are the patterns of those files beside a model that are of use with its weights changed.
var keptFiles = []string{
	generationFile, modulesFile, "sentence_*_config.json", "config_sentence_transformers.json",
	"preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json", "LICENSE*", "NOTICE*",
}

// foreignGenerationKeys are those of generation_config.json that the readers of GGUF and RDRR put in a config.
var foreignGenerationKeys = []string{
	"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty", "suppress_tokens",
	"mirostat", "xtc_probability", "sampler_sequence", "penalty_last_n",
}

// IsForeign reports whether the checkpoint was translated from GGUF or RDRR.
func (c *Checkpoint) IsForeign() bool { return c.folder == "" || c.Manifest != nil }

// SpecialTokens returns the tokens that the checkpoint names, by keys such as eos_token.
func (c *Checkpoint) SpecialTokens() map[string]string {
	tokens := map[string]string{}
	if c.tokenizer != nil {
		maps.Copy(tokens, c.tokenizer.Named())
	}
	maps.Copy(tokens, c.specialTokens)
	maps.DeleteFunc(tokens, func(_, token string) bool { return token == "" })
	return tokens
}

// folderFiles is the contents of files, by their paths in a folder.
type folderFiles map[string][]byte

// SideFiles returns what a transformers folder of the model holds besides its weights, given its config.json.
// A folder's own files are copied, so that what nothing here reads is kept too.
func (c *Checkpoint) SideFiles(config foreign.Object) (map[string][]byte, error) {
	files, config := folderFiles{}, maps.Clone(config)
	var err error
	if c.IsForeign() {
		err = c.moveGeneration(files, config)
	} else {
		err = errors.Join(files.copy(c.folder, slices.Concat(keptFiles, chat.Files())...), files.copyModules(c.folder))
	}
	err = errors.Join(err, c.storeTokenizer(files), files.update(configFile, config))
	if c.chat != nil {
		c.chat.Store(files)
	}
	if files[generationFile] != nil && len(c.Generation.EndTokens) > 0 { // transformers heeds only this file's
		err = errors.Join(err, files.update(generationFile, foreign.Object{"eos_token_id": c.Generation.EndTokens}))
	}
	return files, err
}

func (c *Checkpoint) moveGeneration(files folderFiles, config foreign.Object) error {
	generation := foreign.Object{}
	for _, key := range foreignGenerationKeys {
		if value, ok := config[key]; ok {
			generation[key] = value
			delete(config, key)
		}
	}
	config["eos_token_id"] = nil
	if len(c.Generation.EndTokens) > 0 {
		config["eos_token_id"] = c.Generation.EndTokens
	}
	return files.update(generationFile, generation)
}

func (c *Checkpoint) storeTokenizer(files folderFiles) (err error) {
	named := foreign.Object{}
	for key, token := range c.specialTokens {
		if token != "" {
			named[key] = token
		}
	}
	if c.tokenizerFolder == "" {
		if c.tokenizer == nil {
			return nil
		}
		named["tokenizer_class"] = "PreTrainedTokenizerFast" // which takes tokenizer.json as it stands
		files[tokenizer.File], err = c.tokenizer.JSON()
		return errors.Join(err, files.update(tokenizerConfigFile, named))
	}
	all := append(tokenizer.Files(func(name string) bool { return name != tokenizer.File }), tokenizer.File)
	for _, name := range all {
		delete(files, name)
	}
	if err := files.copy(c.tokenizerFolder, all...); err != nil {
		return err
	}
	if stated, err := chat.SpecialTokens(c.tokenizerFolder); err != nil || len(named) == 0 ||
		maps.Equal(stated, c.specialTokens) {
		return nil //nolint:nilerr // Files that cannot be read are copied as they are.
	}
	if files[tokenMapFile] != nil { // an adapter has named other tokens
		err = files.update(tokenMapFile, named)
	}
	return errors.Join(err, files.update(tokenizerConfigFile, named))
}

// copy adds the files of a folder that match some patterns.
func (f folderFiles) copy(folder string, patterns ...string) error {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(folder), pattern) // a bad pattern matches nothing
		for _, name := range names {
			file := filepath.Join(folder, name)
			if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
				continue
			}
			var err error
			if f[name], err = os.ReadFile(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyModules adds the pooling and dense modules of sentence-transformers.
func (f folderFiles) copyModules(folder string) error {
	if f[modulesFile] == nil {
		return nil
	}
	var modules []struct{ Path string }
	err := jsonfile.Decode(f[modulesFile], &modules)
	for _, module := range modules {
		for _, name := range []string{configFile, "model.safetensors", "pytorch_model.bin"} {
			if path.Clean(module.Path) != "." && filepath.IsLocal(module.Path) {
				err = errors.Join(err, f.copy(folder, path.Join(module.Path, name)))
			}
		}
	}
	return err
}

// update sets some keys of a JSON file, which it makes if need be.
func (f folderFiles) update(name string, values foreign.Object) error {
	stated, all := map[string]json.RawMessage{}, foreign.Object{} // raw, so that 1.0 stays a float for Python
	if f[name] != nil {
		if err := jsonfile.Decode(f[name], &stated); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for key, value := range stated {
		all[key] = value
	}
	maps.Copy(all, values)
	text, err := json.MarshalIndent(all, "", "  ")
	f[name] = append(text, '\n')
	return err
}
