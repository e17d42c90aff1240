package save

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// tolerance allows for a setting's rounding to 32 bits, and for a few operations on that.
const tolerance = 2e-6

// fact is one thing that a graph says: an op's kind, a size, or a setting.
type fact struct {
	node  *graph.Node
	name  string
	value any // a float64, a string or an activation
}

// compare names the first way in which a model that was read back computes otherwise, but for its weights' values.
func (s *saving) compare(back *arch.Model) error {
	if back == nil {
		return nil // its build has said why
	}
	if err := compareGraphs(s.Graph, back.Graph, s.Transformer.ContextLength); err != nil || s.Vision == nil {
		return err
	}
	return compareGraphs(s.Vision.Tower.Graph, back.Vision.Tower.Graph, math.MaxInt)
}

func compareGraphs(own, back *graph.Graph, context int) error {
	if own.Causal != back.Causal {
		return errors.New("whether its tokens see later ones would be lost")
	}
	for _, name := range own.Outputs {
		if back.Node(name) == nil {
			return fmt.Errorf("it would load back without its %s", name)
		}
	}
	wanted, got := facts(own, own.Outputs, context), facts(back, own.Outputs, context)
	for i, want := range wanted { // both end in the outputs' shapes, so neither is only the start of the other
		other := got[min(i, len(got)-1)]
		if want.name == other.name && near(want.value, other.value) {
			continue
		}
		where := cmp.Or(want.node.Name, other.node.Name, want.node.Role, fmt.Sprint("layer ", want.node.Layer))
		if _, ok := want.value.(graph.Activation); ok {
			return fmt.Errorf("at %s, its activation (hidden_act) would load back as another", where)
		}
		return fmt.Errorf("at %s, its %s is %s, but would load back as %s", where, want.meaning(), want, other)
	}
	return nil
}

// meanings are the words for ops' settings, by the ends of their names.
var meanings = map[string]string{
	".Window": "window (sliding_window)", ".Epsilon": "norm's epsilon", ".SoftCap": "soft cap",
	".Bias": "use of a bias", ".Weight": "use of a weight", "attention.Scale": "scale of attention",
	"norm.Offset": "term added to a norm's weight", "norm.Centre": "subtraction of the mean",
	"activate.Outer": "constant factor", "activate.Inner": "constant factor before an activation",
	"lookup.Scale": "factor on the embeddings", "route_weights.Normalise": "normalising of the experts' shares",
	"rope.Frequencies": "frequency of rotation", "rope.Frequencies.length": "number of rotated pairs",
	"rope.Scale": "scale of rotation", "rope.Dynamic": "change of rotation with the text's length",
	"Dynamic.Trained": "length at which the rotation changes", "Dynamic.Frequencies": "frequency for long texts",
	"op": "step", "shape": "shape", "output's shape": "output's shape", "constant": "constant",
}

func (f fact) meaning() string {
	for end, words := range meanings {
		if f.name == end || strings.Contains(end, ".") && strings.HasSuffix(f.name, end) {
			return words
		}
	}
	return strings.ReplaceAll(f.node.Op.Kind(), "_", " ") + " step's setting"
}

func (f fact) String() string {
	if x, ok := f.value.(float64); ok {
		return fmt.Sprintf("%.7g", x)
	}
	return fmt.Sprint(f.value)
}

func near(a, b any) bool {
	const negligible = 1e-25 // GGUF stops a rotation by dividing its frequency by 1e30
	x, isNumber := a.(float64)
	y, _ := b.(float64)
	return a == b || isNumber && math.Abs(x-y) <= tolerance*math.Abs(x)+negligible
}

// facts lists how a graph computes some outputs, leaving out the steps that only follow from how weights are stored.
func facts(g *graph.Graph, outputs []string, context int) (all []fact) {
	needed := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		needed[n] = needed[n] || slices.Contains(outputs, n.Name)
		if needed[n] {
			for _, input := range n.Inputs {
				needed[input] = true
			}
		}
	}
	for _, n := range g.Nodes {
		ofAdapter := strings.HasPrefix(n.Role, "lora_")
		ofLayout := graph.Is[graph.Regroup](n) || graph.Is[graph.ExpertLinear](n) || graph.Is[graph.Slice](n)
		if !needed[n] || ofAdapter || ofLayout {
			continue
		}
		add := func(name string, value any) {
			if length, ok := value.(float64); ok && strings.HasSuffix(name, ".Window") && length >= float64(context) {
				value = 0.0 // it never slides
			}
			all = append(all, fact{n, name, value})
		}
		add("op", n.Op.Kind())
		add("shape", fmt.Sprint(n.Shape))
		if op, ok := n.Op.(graph.Constant); ok && op.Literal {
			describe("constant", reflect.ValueOf(op.Value.Floats()), add)
		}
		describe(n.Op.Kind(), reflect.ValueOf(plainly(n.Op)), add)
	}
	for _, name := range outputs {
		all = append(all, fact{g.Node(name), "output's shape", fmt.Sprint(g.Node(name).Shape)})
	}
	return all
}

// plainly drops a rotation's switch to the frequencies that it has anyway.
func plainly(op graph.Op) graph.Op {
	rope, ok := op.(graph.RoPE)
	if ok && rope.Dynamic != nil && slices.Equal(rope.Frequencies, rope.Dynamic.Frequencies(math.MaxInt32)) {
		rope.Dynamic = nil
		return rope
	}
	return op
}

// describe passes on each value in an op. It goes by reflection, so that no new setting can be missed.
func describe(name string, v reflect.Value, add func(name string, value any)) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[*weights.Tensor](), v.Type() == reflect.TypeFor[*graph.Node]():
		add(name, fmt.Sprint(!v.IsNil()))
	case v.Type() == reflect.TypeFor[graph.Activation]():
		add(name, graph.Activation(v.Int()))
	case kind == reflect.Pointer || kind == reflect.Interface:
		add(name, fmt.Sprint(!v.IsNil()))
		if !v.IsNil() {
			describe(name, v.Elem(), add)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			describe(name+"."+v.Type().Field(i).Name, v.Field(i), add)
		}
	case kind == reflect.Slice || kind == reflect.Array:
		add(name+".length", float64(v.Len()))
		for i := range v.Len() {
			describe(name, v.Index(i), add)
		}
	case kind == reflect.Func:
		if byLength, ok := v.Interface().(func(int) []float32); ok && byLength != nil {
			describe(name, reflect.ValueOf(byLength(math.MaxInt32)), add)
		}
	case v.CanFloat():
		add(name, v.Float())
	case v.CanInt():
		add(name, float64(v.Int()))
	default:
		add(name, fmt.Sprint(v))
	}
}

// wiring says what each step reads. Equal parts of one checkpoint's weight are one tensor.
func wiring(g *graph.Graph) (steps []string) {
	places := map[*graph.Node]int{}
	for i, n := range g.Nodes {
		places[n] = i
		step := fmt.Append(nil, n.Op.Kind(), n.Shape)
		for _, input := range n.Inputs {
			step = fmt.Append(step, " ", places[input])
		}
		if op, ok := n.Op.(graph.Slice); ok {
			step = fmt.Append(step, " from ", op.From)
		}
		if op, ok := n.Op.(graph.Constant); !ok || !op.Literal {
			for _, t := range slices.Concat(n.Op.Weights()) {
				step = fmt.Appendf(step, " %p", t)
			}
		}
		steps = append(steps, string(step))
	}
	return steps
}

// sameTokens reports whether a tokenizer that was read back gives the model's ids for a varied text.
func sameTokens(own, back *tokenizer.Tokenizer) bool {
	if own == nil || back == nil {
		return own == nil
	}
	want, _ := own.Encode(gguf.SampleText) // a failure gives no ids
	got, _ := back.Encode(gguf.SampleText)
	return slices.Equal(want, got)
}
