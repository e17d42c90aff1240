package chat

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

const (
	templateFile     = "chat_template.jinja"
	toolTemplateFile = "additional_chat_templates/tool_use.jinja"
	processorFile    = "chat_template.json"
	configFile       = "tokenizer_config.json"
	tokenMapFile     = "special_tokens_map.json"
)

// Files returns the files in a model's folder that Read and SpecialTokens look at.
func Files() []string {
	return []string{templateFile, toolTemplateFile, processorFile, configFile, tokenMapFile}
}

// Read finds the template in a model's folder, in transformers' order: chat_template.jinja,
// then a processor's chat_template.json, then tokenizer_config.json.
func Read(folder string) (*Template, error) {
	specialTokens, err := SpecialTokens(folder)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{templateFile, processorFile, configFile} {
		path := filepath.Join(folder, name)
		sources, err := readSources(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if len(sources) > 0 {
			return New(path, sources, specialTokens)
		}
	}
	return New(folder, nil, nil)
}

// Store puts the template among a folder's files, by name, in place of any that would rival it.
func (t *Template) Store(files map[string][]byte) {
	delete(files, processorFile)
	delete(files, toolTemplateFile)
	files[templateFile] = []byte(t.sources["default"])
	if t.tools != nil {
		files[toolTemplateFile] = []byte(t.sources["tool_use"])
	}
}

func readSources(path string) (map[string]string, error) {
	sources := map[string]string{}
	if filepath.Base(path) == templateFile {
		for name, file := range map[string]string{"default": templateFile, "tool_use": toolTemplateFile} {
			source, err := jsonfile.Bytes(filepath.Join(filepath.Dir(path), file))
			if err == nil {
				sources[name] = string(source)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		return sources, nil
	}
	var config struct {
		Template any `json:"chat_template"`
	}
	if err := jsonfile.Read(path, &config); err != nil {
		return nil, err
	}
	switch template := config.Template.(type) {
	case nil:
	case string:
		sources["default"] = template
	case []any:
		for _, entry := range template {
			sources[field(entry, "name")] = field(entry, "template")
		}
	default:
		return nil, fmt.Errorf("%s: chat_template must be a string, or a list of names and templates", path)
	}
	return sources, nil
}

// SpecialTokens returns the tokens that a model's folder names, by keys such as bos_token and eos_token.
func SpecialTokens(folder string) (map[string]string, error) {
	tokens := map[string]string{}
	for _, name := range []string{configFile, tokenMapFile} {
		var config map[string]any
		if err := jsonfile.Read(filepath.Join(folder, name), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		extra, _ := config["extra_special_tokens"].(map[string]any)
		for _, entries := range []map[string]any{extra, config} {
			for key, value := range entries {
				token, ok := value.(string)
				if !ok {
					token = field(value, "content")
				}
				if token != "" && strings.HasSuffix(key, "_token") {
					tokens[key] = token
				}
			}
		}
		if config["added_tokens_decoder"] != nil { // transformers reads the older file only without it
			break
		}
	}
	return tokens, nil
}

// field returns a string in a JSON object, or "".
func field(object any, key string) string {
	fields, _ := object.(map[string]any)
	text, _ := fields[key].(string)
	return text
}
