package arch

import "github.com/dopplernb/dopplernb/engine/internal/graph"

var activations = map[string]graph.Activation{
	"silu": graph.SiLU, "swish": graph.SiLU,
	"gelu": graph.GELU, "gelu_python": graph.GELU,
	"gelu_new": graph.GELUTanh, "gelu_fast": graph.GELUTanh, "gelu_pytorch_tanh": graph.GELUTanh,
	"relu": graph.ReLU, "sigmoid": graph.Sigmoid, "tanh": graph.Tanh, "linear": graph.Identity,
}

// ActivationOf returns the function that transformers knows by a name. b is nil outside a family.
func ActivationOf(b *Builder, name string) graph.Activation {
	function, ok := activations[name]
	if !ok && b != nil && name == b.Activation {
		b.Settings.Refuse("hidden_act", "one of "+sortedKeys(activations))
	}
	if !ok {
		Fail("the activation %q is unknown; the activations are %s", name, sortedKeys(activations))
	}
	return function
}
