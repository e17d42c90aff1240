package gguf

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

var (
	// olderNames are Mixtral's, and those of checkpoints that came from TensorFlow.
	olderNames = strings.NewReplacer("block_sparse_moe.", "mlp.", "Norm.gamma", "Norm.weight", "Norm.beta", "Norm.bias")

	oneExpert    = regexp.MustCompile(`^(.*\.experts\.)(\d+)\.(\w+)\.weight$`)
	expertModule = strings.NewReplacer("w1", "gate_proj", "w3", "up_proj", "w2", "down_proj")
)

// placeTensors gives the tensors GGUF's names, and stacks the experts that are apart.
func (d *Draft) placeTensors(names naming) {
	tensors, stacks := map[string]*weights.Tensor{}, map[string][]*weights.Tensor{}
	for name, x := range d.Source.Tensors {
		name = olderNames.Replace(name)
		match := oneExpert.FindStringSubmatch(name)
		if match == nil {
			tensors[name] = x
			continue
		}
		stack := match[1] + expertModule.Replace(match[3])
		if stacks[stack] == nil {
			stacks[stack] = make([]*weights.Tensor, d.Experts)
		}
		expert, _ := strconv.Atoi(match[2]) // digits
		stacks[stack][expert] = x
	}
	for name, parts := range stacks {
		stack := weights.Concat(name, parts...)
		if slices.ContainsFunc(parts, func(x *weights.Tensor) bool { return isPacked(x) && x.Type != stack.Type }) {
			d.Decoded = append(d.Decoded, name)
		}
		tensors[name] = stack.Reshaped(d.Experts, parts[0].Rows(), parts[0].Columns())
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		isDense := d.Graph.Has(func(n *graph.Node) bool {
			return n.Role == "dense_proj" && n.Op.(graph.Linear).Weight.Name == name
		})
		if own, ok := names.reverse(name); ok {
			d.stored[own] = tensors[name]
		} else if !isDense {
			d.fail("its architecture %s has no tensor for %s", d.architecture, name)
		}
	}
}

// reverse is the inverse of translate, for a name with any prefix.
func (n naming) reverse(name string) (string, bool) {
	if strings.HasSuffix(name, "lm_head.weight") || name == n.head+".weight" {
		return "output.weight", true
	}
	start, table := "", n.outer
	_, rest, inLayers := strings.Cut("."+name, "."+n.layers)
	if inLayers {
		layer, rest, _ := strings.Cut(rest, ".")
		start, table, name = "blk."+layer+".", n.inner, rest
	}
	kind := path.Ext(name)
	is := func(own string) bool { return name == own || !inLayers && strings.HasSuffix(name, "."+own) }
	// Where two names stand for one, llama.cpp's is the later.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(table))) {
		if is(table[key]) {
			return start + key, true
		}
		if is(table[key] + kind) {
			return start + key + kind, true
		}
	}
	return "", false
}

// splitExperts parts the stacks that hold both of a gated block's inputs.
func (d *Draft) splitExperts() {
	for layer := range d.Layers {
		both := d.take(inLayer(layer, "ffn_gate_up_exps.weight"))
		if both == nil {
			continue
		}
		inner := both.Shape[1] / 2
		for half, name := range []string{"ffn_gate_exps.weight", "ffn_up_exps.weight"} {
			var parts []*weights.Tensor
			for from := half * inner; from < both.Rows(); from += 2 * inner {
				parts = append(parts, both.RowRange(from, from+inner))
			}
			d.stored[inLayer(layer, name)] = weights.Concat(name, parts...).Reshaped(d.Experts, inner, both.Columns())
		}
	}
}

// addNormOffset is the inverse of removeNormOffset.
func (d *Draft) addNormOffset() {
	for name, x := range d.stored {
		if hasNormOffset(name) {
			d.stored[name] = x.Mapped("plus one", func(weight float32) float32 { return weight + 1 })
		}
	}
}

func isPacked(x *weights.Tensor) bool { return x.Type.BlockValues() > 1 }

// fileTypes are llama.cpp's labels for a file, by its commonest type.
var fileTypes = map[string]int{
	"f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q8_0": 7, "q5_0": 8, "q5_1": 9, "q2_k": 10, "q3_k": 12, "q4_k": 15,
	"q5_k": 17, "q6_k": 18, "iq4_nl": 25, "bf16": 32,
}

// fitBlocks decodes the tensors whose rows end inside a block, which here is padded, and in GGUF may not be.
func (d *Draft) fitBlocks() {
	values, commonest := map[weights.Type]int{}, weights.F32
	for _, name := range slices.Sorted(maps.Keys(d.stored)) {
		x := d.stored[name]
		if x.Columns()%x.Type.BlockValues() != 0 {
			x = x.As(weights.F32)
			d.stored[name], d.Decoded = x, append(d.Decoded, name)
		}
		values[x.Type] += x.Rows() * x.Columns()
		if values[x.Type] > values[commonest] {
			commonest = x.Type
		}
	}
	d.set("general.file_type", fileTypes[commonest.String()])
}
