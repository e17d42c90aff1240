package kernelpath

import (
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// role is a name that a path's step may have as its op.
type role struct {
	op     string   // what its kernel must compute
	covers []string // the nodes' roles that it stands for, if not just its own
	// preferred roles win over the others of their list, wherever they stand in it.
	preferred bool
}

var roles = map[string]role{
	"embed":           {op: "lookup"},
	"input_norm":      {op: "norm"},
	"q_proj":          {op: "linear"},
	"k_proj":          {op: "linear"},
	"v_proj":          {op: "linear"},
	"qkv_proj":        {op: QKVLinear, covers: []string{"q_proj", "k_proj", "v_proj"}, preferred: true},
	"q_norm":          {op: "norm"},
	"k_norm":          {op: "norm"},
	"rope_q":          {op: "rope"},
	"rope_k":          {op: "rope"},
	"rope_append":     {op: RoPEAppend, covers: []string{"rope_q", "rope_k"}, preferred: true},
	"o_proj":          {op: "linear"},
	"attn_residual":   {op: "add"},
	"post_attn_norm":  {op: "norm"},
	"gate_proj":       {op: "linear"},
	"up_proj":         {op: "linear"},
	"down_proj":       {op: "linear"},
	"ffn_gate":        {op: "linear", covers: []string{"gate_proj"}, preferred: true},
	"ffn_up":          {op: "linear", covers: []string{"up_proj"}, preferred: true},
	"ffn_down":        {op: "linear", covers: []string{"down_proj"}, preferred: true},
	"ffn":             {op: "activate", covers: []string{"activation"}},
	"activation":      {op: "activate"},
	"ffn_gate_up":     {op: GatedLinear, covers: []string{"gate_proj", "up_proj", "activation"}, preferred: true},
	"ffn_residual":    {op: "add"},
	"final_norm":      {op: "norm"},
	"lm_head":         {op: "linear"},
	"lm_head_prefill": {op: "linear", covers: []string{"lm_head"}, preferred: true},
	"softcap":         {op: "activate"},
}

// ops lists every op that a step may have: the roles, and the kinds, each of which stands for all nodes of its kind.
func ops() []string {
	kinds := slices.DeleteFunc(KernelOps(), func(op string) bool { return op == QKVLinear || op == GatedLinear || op == RoPEAppend })
	return slices.Sorted(slices.Values(slices.AppendSeq(kinds, maps.Keys(roles))))
}

// KernelOps lists what a kernel's header may name as its op.
func KernelOps() []string {
	var names []string
	for _, name := range shader.Builtins() {
		if op := shader.Builtin(name).Op; op != "" {
			names = append(names, op)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// computes reports whether a kernel suits a step's op. A fused role may also be given a plain op's kernel, which splits it.
func computes(k *shader.Kernel, op string) bool {
	wanted := op
	if r, ok := roles[op]; ok {
		wanted = r.op
	}
	return k.Op == wanted || k.Op == "linear" && (wanted == QKVLinear || wanted == GatedLinear) || k.Op == "rope" && wanted == RoPEAppend
}

func isKind(op string) bool {
	if k := shader.Builtin(op); k != nil && k.Op == op {
		return true // and no other kernel had to be parsed
	}
	return op == "linear" || op == "attention"
}
