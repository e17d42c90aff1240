package sparse

import (
	"path/filepath"
	"regexp"
	"strings"
)

// The paths of Gemma Scope's folders, in a clone or in the Hub's cache.
var (
	scopePath  = regexp.MustCompile(`.*gemma-scope-\d+b-(?:pt|it)-([a-z]+)[^/]*/(?:.*/)?(?:layer_(\d+)|embedding)/`)
	scope2Path = regexp.MustCompile(`.*gemma-scope-2-[^/]*/(?:.*/)?([a-z_]+?)(?:_all)?/layer_(\d+)_[^/]*/$`)
)

// scopeHooks gives the hook for a part of a repository's name, or for a folder of Gemma Scope 2.
var scopeHooks = map[string]string{
	"res": "hook_resid_post", "resid_post": "hook_resid_post",
	"mlp": "hook_mlp_out", "mlp_out": "hook_mlp_out",
	"att": "attn.hook_z", "attn_out": "attn.hook_z",
}

// gemmaScope returns the config that a folder of Gemma Scope's implies. It has no hook if the path does not tell.
func gemmaScope(folder string) map[string]any {
	keys := map[string]any{"architecture": "jumprelu", "apply_b_dec_to_input": false, "prepend_bos": true}
	path := filepath.ToSlash(filepath.Clean(folder)) + "/"
	parts := scopePath.FindStringSubmatch(path)
	if parts == nil {
		parts = scope2Path.FindStringSubmatch(path)
	}
	if parts == nil {
		return keys
	}
	switch site, layer := parts[1], parts[2]; {
	case scopeHooks[site] == "":
		keys["type"] = site // such as transcoders
	case layer == "":
		keys["hook_name"], keys[unscaledKey] = "hook_embed", true
	default:
		keys["hook_name"] = "blocks." + layer + "." + scopeHooks[site]
	}
	return keys
}

// corrected is the repositories whose configs leave out what SAELens's list of releases says of them.
var corrected = map[string]map[string]any{
	"GPT2-Small-SAEs-Reformatted":                     {centreKey: true},
	"GPT2-Small-Feature-Splitting-Experiment-Layer-8": {centreKey: true},
	"gpt2-small-mlp-out-saes":                         {centreKey: true},
	"Mistral-7B-Residual-Stream-SAEs":                 {"normalize_activations": constantNorm},
}

// corrections returns the keys that beat those of the config in a folder.
func corrections(folder string) map[string]any {
	for _, part := range pathParts(folder) {
		for repository, keys := range corrected {
			if strings.EqualFold(part, repository) {
				return keys
			}
		}
	}
	return nil
}

// pathParts splits a path or a Hub id, and the names of the Hub's cache, such as models--owner--name.
func pathParts(path string) []string {
	return strings.FieldsFunc(strings.ReplaceAll(filepath.ToSlash(path), "--", "/"), func(r rune) bool {
		return strings.ContainsRune("/:@", r)
	})
}
