// Package generated writes the one kernel that computes a chain of primitives.
//
// Each tensor of the chain becomes a WGSL function of a row and an index in it, which calls those of its inputs.
// The driver's compiler then inlines them.
package generated

import (
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

var (
	//go:embed values.wgsl
	valuesSource string
	//go:embed reduce.wgsl
	reduceSource string

	parsed sync.Map // source → *shader.Kernel
)

// Computes reports whether a node is a primitive.
func Computes(n *graph.Node) bool {
	return Inlines(n) || Loops(n) || graph.Is[graph.Reduce](n) || graph.Is[graph.Hold](n)
}

// Loops reports whether a node reads each value of its inputs many times.
func Loops(n *graph.Node) bool { return graph.Is[graph.Product](n) || graph.Is[graph.Scatter](n) }

// Inlines reports whether each of a node's values takes no loop, so that its reader may as well compute it.
func Inlines(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Map, graph.Gather, graph.Take, graph.Transpose:
		return true
	}
	return Free(n)
}

// Free reports whether a node only finds its values, so that any number of readers may.
func Free(n *graph.Node) bool {
	return graph.Is[graph.Constant](n) || graph.Is[graph.Reshape](n) || graph.Is[graph.Concatenate](n)
}

// Chain is a kernel, with what the host gives it.
type Chain struct {
	Kernel *shader.Kernel
	Shapes map[string]any
	// Reads has the stored tensors and the constants that it reads, by their names in the kernel. It writes y.
	Reads map[string]*graph.Node
}

// Write returns the kernel for the last of some nodes, which computes the others on the way.
func Write(nodes graph.Nodes) (*Chain, error) {
	result := nodes[len(nodes)-1]
	w := &writer{inside: nodes, functions: map[*graph.Node]string{}, reads: map[string]*graph.Node{}}
	name, source, each := "elementwise", valuesSource, result
	shapes := map[string]any{"N": result.Width(1), "BY_KEY": result.ByKey()}
	if op, ok := result.Op.(graph.Reduce); ok {
		name, source, each = "reduce", reduceSource, result.Inputs[0]
		shapes = map[string]any{"D": max(each.Last(), 0), "RUNS": result.Width(0), "LARGEST": op.Largest}
	}
	w.define("value", "the result", "return "+w.at(each, "t", "i")+";")
	// Only a chain that needs batch.keys may mention it, since such a kernel has decode steps submitted one at a time.
	source += w.text.String() + fmt.Sprintf("\nfn row_width() -> u32 {\n    return %s;\n}\n", size(each.Shape))

	kernel, known := parsed.Load(source)
	if !known {
		fresh, err := shader.Parse(name, source)
		if err != nil {
			return nil, err
		}
		kernel, _ = parsed.LoadOrStore(source, fresh)
	}
	return &Chain{Kernel: kernel.(*shader.Kernel), Shapes: shapes, Reads: w.reads}, nil
}

// Literal returns the value of a constant that is written into the source, and so takes no binding.
func Literal(n *graph.Node) (value float32, ok bool) {
	op, ok := n.Op.(graph.Constant)
	if !ok || !op.Literal {
		return 0, false
	}
	value = op.Value.Floats()[0]
	return value, math.Abs(float64(value)) <= math.MaxFloat32 // WGSL has no constant that is not finite
}

type writer struct {
	text      strings.Builder
	inside    graph.Nodes
	functions map[*graph.Node]string
	reads     map[string]*graph.Node
}

// define names no layer, so that all layers share one kernel.
func (w *writer) define(name, what, body string) {
	fmt.Fprintf(&w.text, "\n// %s\nfn %s(t: u32, i: u32) -> f32 {\n    %s\n}\n", what, name, body)
}

// at is the expression for a value of a node.
func (w *writer) at(n *graph.Node, row, index string) string {
	if w.functions[n] == "" {
		what, body := w.body(n)
		w.functions[n] = fmt.Sprint("tensor", len(w.functions))
		w.define(w.functions[n], fmt.Sprint(what, " ", n.Shape), body)
	}
	return fmt.Sprintf("%s(%s, %s)", w.functions[n], row, index)
}

func (w *writer) body(n *graph.Node) (what, body string) {
	if value, ok := Literal(n); ok {
		return "a number", fmt.Sprintf("return %ef;", float64(value))
	}
	if !slices.Contains(w.inside, n) || graph.Is[graph.Constant](n) {
		name := fmt.Sprint("x", len(w.reads))
		w.reads[name] = n
		if n.Rows == graph.Single {
			return "stored", fmt.Sprintf("return %s_at(0u, i);", name)
		}
		return "stored", fmt.Sprintf("return %s_at(0u, t * %s + i);", name, size(n.Shape))
	}
	switch op := n.Op.(type) {
	case graph.Map:
		var operands []any
		for _, input := range n.Inputs {
			operands = append(operands, w.at(input, "t", broadcast(n.Shape, input.Shape)))
		}
		return op.Function.String(), "return " + fmt.Sprintf(functions[op.Function], operands...) + ";"
	case graph.Reshape, graph.Hold:
		return op.Kind(), "return " + w.at(n.Inputs[0], "t", "i") + ";"
	case graph.Transpose:
		height, width := n.Inputs[0].Last(), n.Last()
		index := fmt.Sprintf("i / %du * %[1]du + i %% %du * %du + i / %[2]du %% %[3]du", height*width, width, height)
		return op.Kind(), "return " + w.at(n.Inputs[0], "t", index) + ";"
	}
	return n.Op.Kind(), w.moved(n, n.Inputs[0], n.Inputs[1])
}

var functions = [graph.Functions]string{
	graph.Exp: "exp(%s)", graph.Log: "log(%s)", graph.Sqrt: "sqrt(%s)", graph.Normal: "normal_below(%s)", graph.Detach: "%s",
	graph.Plus: "%s + %s", graph.Minus: "%s - %s", graph.Times: "%s * %s", graph.Over: "%s / %s",
	graph.Larger: "larger(%s, %s)", graph.Less: "f32(%s < %s)", graph.Equal: "f32(%s == %s)",
	graph.Where: "select(%[3]s, %[2]s, %[1]s != 0.0)",
}

// moved is the body for an op whose values come from other places than their own.
func (w *writer) moved(n, x, y *graph.Node) string {
	entry := n.Shape[1:].Width(0)
	switch n.Op.(type) {
	case graph.Take:
		return fmt.Sprintf("let row = %s;\n    if row < 0.0 { return 0.0; }\n    return %s;",
			w.at(y, "t", "0u"), w.at(x, "u32(row)", "i"))
	case graph.Gather:
		return fmt.Sprintf("let j = expert_index(%s, %du);\n    return %s;",
			w.at(y, "t", fmt.Sprintf("i / %du", entry)), x.Shape[0], w.at(x, "t", fmt.Sprintf("j * %du + i %% %[1]du", entry)))
	case graph.Scatter:
		return sum(x.Shape[0], fmt.Sprintf("select(0.0, %s, expert_index(%s, %du) == i / %du)",
			w.at(x, "t", fmt.Sprintf("j * %du + i %% %[1]du", entry)), w.at(y, "t", "j"), n.Shape[0], entry))
	case graph.Product:
		depth, width, matrix := x.Last(), n.Last(), n.Shape[len(n.Shape)-2]*n.Last()
		return sum(depth, w.at(x, "t", fmt.Sprintf("i / %du * %du + j", width, depth))+" * "+
			w.at(y, "t", fmt.Sprintf("(i / %du * %du + i %% %[2]du) * %du + j", matrix, width, depth)))
	}
	return fmt.Sprintf("let run = i / %du;\n    let j = i %% %[1]du;\n    if j < %du { return %s; }\n    return %s;",
		n.Last(), x.Last(), w.at(x, "t", fmt.Sprintf("run * %du + j", x.Last())),
		w.at(y, "t", fmt.Sprintf("run * %du + j - %du", y.Last(), x.Last())))
}

func sum(count int, term string) string {
	return fmt.Sprintf("var sum = 0.0;\n    for (var j = 0u; j < %du; j++) { sum += %s; }\n    return sum;", count, term)
}

// size is the expression for the number of values in a shape.
func size(shape graph.Shape) string {
	if slices.Contains(shape, graph.Keys) {
		return fmt.Sprintf("(%du * batch.keys)", shape.Width(1))
	}
	return fmt.Sprintf("%du", shape.Width(0))
}

// broadcast is the expression for the index, in a row of one shape, of the value that stretches to index i of another.
func broadcast(to, from graph.Shape) string {
	if from = from.Padded(len(to)); slices.Equal(to, from) {
		return "i"
	}
	terms := []string{"0u"}
	for axis := range to {
		if from[axis] != 1 {
			terms = append(terms, fmt.Sprintf("i / %s %% %s * %s", size(to[axis+1:]), size(to[axis:][:1]), size(from[axis+1:])))
		}
	}
	return strings.Join(terms, " + ")
}
