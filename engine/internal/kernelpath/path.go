// Package kernelpath reads, edits and writes the tables that pick a kernel for each op.
// A path picks implementations and storage types, never mathematics.
package kernelpath

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The ops of kernels that compute several nodes at once.
const (
	QKVLinear   = "qkv_linear"
	GatedLinear = "gated_linear"
	RoPEAppend  = "rope_append"
)

// Arithmetic is what a path allows the platform's products of many rows.
type Arithmetic string

// The kinds of arithmetic. All sum in f32.
const (
	Float Arithmetic = "f32"
	Half  Arithmetic = "f16"   // factors are rounded to f16
	Split Arithmetic = "split" // each is the sum of two f16s, which is nearly as exact as f32
)

// Path is a kernel path. It never changes: an edit makes a new one.
type Path struct {
	ID, Name, Description string
	Activations, Cache    weights.Type // F32 or F16
	Arithmetic            Arithmetic
	// Weights is "" to keep weights as stored, "f16" to expand the quantised ones, or "f32" to expand all.
	Weights  string
	Fuse     bool            // whether ops that no rule names may be fused
	Pipeline json.RawMessage // the layer pipeline, if any
	Rules    []*Rule         // a later one wins

	file file
	key  string
}

// Rule picks a kernel for some nodes.
type Rule struct {
	Op     string // a role, an op's kind, or "*"; empty if Tensor is set
	Tensor string // a pattern of tensor names
	Phases []graph.Phase
	Layers []int // nil for all

	Kernel    *shader.Kernel // nil leaves the choice to the platform
	Constants map[string]float64
	Custom    bool   // the kernel is the user's
	Note      string // how the kernel differs from the one that the file named

	claims map[string]float64 // what the file says about the model's mathematics
	order  int
}

// Key identifies the path's contents. A nil path, the platform's default, has the empty key.
func (p *Path) Key() string {
	if p == nil {
		return ""
	}
	return p.key
}

// Swapped lists the rules that put the user's kernel anywhere, or any kernel at a tensor's name, but for those that later ones replace.
func (p *Path) Swapped(g *graph.Graph) []*Rule {
	if p == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Rules), func(rule *Rule) bool {
		if !rule.Custom && (rule.Tensor == "" || rule.Kernel == nil) {
			return true
		}
		applies := false
		for _, phase := range rule.Phases {
			for _, n := range g.Nodes {
				if rule.Applies(phase, n) {
					if applies = true; p.Choose(phase, n) == rule {
						return false
					}
				}
			}
		}
		return applies
	})
}

// Choose returns the last rule that picks a kernel for any of the nodes, or nil if the platform is to choose.
func (p *Path) Choose(phase graph.Phase, nodes ...*graph.Node) *Rule {
	if p == nil {
		return nil
	}
	var latest *Rule
	for _, n := range nodes {
		for _, rule := range slices.Backward(p.Rules) {
			if rule.Applies(phase, n) {
				if rule.Kernel != nil && (latest == nil || rule.order > latest.order) {
					latest = rule
				}
				break
			}
		}
	}
	return latest
}

// Applies reports whether the rule names a node, with a kernel that can compute it.
func (r *Rule) Applies(phase graph.Phase, n *graph.Node) bool {
	if !slices.Contains(r.Phases, phase) || r.Layers != nil && !slices.Contains(r.Layers, n.Layer) {
		return false
	}
	if r.Kernel != nil && !Fits(r.Kernel, n) {
		return false
	}
	if r.Tensor != "" {
		// A tensor becomes NAME.input when a module is spliced in after it.
		return graph.Matches(r.Tensor, n.String()) || graph.Matches(r.Tensor, strings.TrimSuffix(n.Name, ".input")) && n.Name != ""
	}
	return r.Op == "*" || r.Op == n.Op.Kind() || r.Op == n.Role || slices.Contains(roles[r.Op].covers, n.Role)
}

// Fits reports whether a kernel computes a node, alone or with its neighbours.
func Fits(k *shader.Kernel, n *graph.Node) bool {
	kind := n.Op.Kind()
	return k.Op == kind ||
		k.Op == QKVLinear && kind == "linear" && slices.Contains(roles["qkv_proj"].covers, n.Role) ||
		k.Op == GatedLinear && (kind == "linear" || kind == "activate") && slices.Contains(roles["ffn_gate_up"].covers, n.Role) ||
		k.Op == RoPEAppend && kind == "rope"
}

// Conflicts lists what a path states to no effect: what was passed over in its file, layers that the model lacks,
// and other mathematics than the model's, which wins.
func (p *Path) Conflicts(g *graph.Graph) []string {
	var conflicts []string
	if p == nil {
		return nil
	}
	for _, warning := range p.file.warnings {
		conflicts = append(conflicts, fmt.Sprintf("kernel path %s %s", p.ID, warning))
	}
	if absent := p.absentLayers(g); absent != nil {
		conflicts = append(conflicts, fmt.Sprintf("kernel path %s names the layers %v, which the model lacks", p.ID, absent))
	}
	for _, rule := range p.Rules {
		for _, n := range g.Nodes {
			if rule.claims == nil || !rule.Applies(rule.Phases[0], n) {
				continue
			}
			if conflict := rule.conflict(n); conflict != "" {
				conflict = fmt.Sprintf("kernel path %s %s; a path picks only kernels, so the model's stands", p.ID, conflict)
				if !slices.Contains(conflicts, conflict) {
					conflicts = append(conflicts, conflict)
				}
			}
		}
	}
	return conflicts
}

func (p *Path) absentLayers(g *graph.Graph) []int {
	absent := map[int]bool{}
	for _, rule := range p.Rules {
		for _, layer := range rule.Layers {
			absent[layer] = true
		}
	}
	for _, n := range g.Nodes {
		delete(absent, n.Layer)
	}
	return slices.Sorted(maps.Keys(absent))
}

var activationNames = []string{"SiLU", "GELU (tanh form)", "GELU", "ReLU", "sigmoid", "tanh", "identity"}

func (r *Rule) conflict(n *graph.Node) string {
	claimedCap, caps := r.claims["SOFTCAP"]
	switch op := n.Op.(type) {
	case graph.Attention:
		if caps && float32(claimedCap) != op.SoftCap {
			return fmt.Sprintf("caps attention scores at %g, but the model's cap is %g (0 is none)", claimedCap, op.SoftCap)
		}
	case graph.Activate:
		if caps && float32(claimedCap) != op.Outer {
			return fmt.Sprintf("caps logits at %g, but the model's cap is %g", claimedCap, op.Outer)
		}
		if claimed, ok := r.claims["ACTIVATION"]; ok && graph.Activation(claimed) != op.Function {
			return fmt.Sprintf("names the activation %s, but the model's is %s", activationNames[int(claimed)], activationNames[op.Function])
		}
	}
	return ""
}
