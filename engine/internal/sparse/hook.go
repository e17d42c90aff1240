package sparse

import (
	"regexp"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// layerHook splits the name of one of TransformerLens's hooks, or of one of transformers' modules, at its layer.
var layerHook = regexp.MustCompile(`^(?:blocks|transformer\.h|(?:model\.)?(?:language_model\.)?layers)\.(\d+)\.?(.*)$`)

// stages gives our names for the rest of a hook's name. The first that the model has is meant: where a norm follows
// a block, as in Gemma 2, TransformerLens's hook follows the norm.
var stages = map[string][]string{
	"hook_resid_pre":  {"layer_in"},
	"hook_in":         {"layer_in"},
	"hook_resid_mid":  {"post_attn"},
	"hook_resid_post": {"layer_out"},
	"hook_out":        {"layer_out"},
	"hook_attn_out":   {"o_norm", "o_proj"},
	"hook_mlp_out":    {"ffn_out_norm", "ffn_out"},
	"attn.hook_z":     {"attn_out"},
	"mlp.hook_post":   {"ffn_act"},

	"":                                  {"layer_out"},
	"self_attn":                         {"o_proj"},
	"mlp":                               {"ffn_out"},
	"output":                            {"layer_out"},
	"self_attn.o_proj.input":            {"attn_out"},
	"post_feedforward_layernorm.output": {"ffn_out_norm"},
}

// written is the residual stream, and what is added to it.
var written = []string{"embed_out", "layer_in", "post_attn", "layer_out", "o_proj", "ffn_out", "pre_final_norm"}

// findTensor returns the tensor of the config's hook, which may also be one of our names, or else nil.
func findTensor(c *config, g *graph.Graph) *graph.Node {
	const advice = `name the tensor, as in Config("hook_name", "layer.8.layer_out")`
	hook := get(c, "hook_name", "")
	candidates := []string{hook}
	switch parts := layerHook.FindStringSubmatch(hook); {
	case hook == "":
		c.fail("neither a config nor the folder's path says which tensor it reads: " + advice)
		return nil
	case hook == "hook_embed" && g.Node("position_embed") != nil:
		c.refuse("hook_name", "this model's embed_out has the positions' embeddings added, and that hook does not")
		return nil
	case hook == "hook_embed":
		candidates = []string{"embed_out"}
	case parts != nil && stages[parts[2]] != nil:
		candidates = nil
		for _, stage := range stages[parts[2]] {
			candidates = append(candidates, "layer."+parts[1]+"."+stage)
		}
	case g.Node(hook) == nil:
		c.refuse("hook_name", "that is neither a hook that is known here nor a tensor of the model: "+advice)
		return nil
	}
	i := slices.IndexFunc(candidates, func(name string) bool { return g.Node(name) != nil })
	if i < 0 {
		c.refuse("hook_name", "the model has no "+candidates[len(candidates)-1]+": load the one that it was trained on")
		return nil
	}
	return g.Node(candidates[i])
}

// ignoresMean reports whether a model reads its residual stream through layer norms, which take a row's mean away.
// TransformerLens centres the weights of no other.
func ignoresMean(g *graph.Graph) bool {
	return g.Has(func(n *graph.Node) bool {
		op, ok := n.Op.(graph.Norm)
		return ok && op.Centre && n.Role == "input_norm"
	})
}
