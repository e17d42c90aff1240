package webgpu

import (
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// summary is the op of a node that only this backend has: one row that sums up a whole picture for the node of.
// As a step of its own it can take a picture in piece by piece, and leaves of with nothing to do but work on each pixel.
type summary struct {
	kind string
	of   *graph.Node
}

func (s summary) Kind() string { return s.kind }

// Weights is empty since they count as those of the node that the summary is for.
func (summary) Weights() (_, _ []*weights.Tensor) { return nil, nil }

// withSummaries returns a program's nodes, with a summary before each one that needs it.
func withSummaries(program *graph.Program) (nodes []*graph.Node, summaries map[*graph.Node]*graph.Node) {
	summaries = map[*graph.Node]*graph.Node{}
	for _, n := range program.Nodes {
		var kind string
		var shape []int
		switch n.Op.(type) {
		case graph.GroupNorm:
			kind, shape = "moments", []int{2, n.Last()}
		case graph.LinearAttention:
			kind, shape = "key_value_sums", []int{n.Width(0), n.Last() + 1}
		}
		if kind != "" {
			summaries[n] = &graph.Node{Op: summary{kind, n}, Inputs: n.Inputs, Rows: graph.Picked, Shape: shape, Role: kind, Layer: n.Layer}
			nodes = append(nodes, summaries[n])
		}
		nodes = append(nodes, n)
	}
	return nodes, summaries
}

// window says which lines of x the lines of y read. x is enlarged upsample times first.
type window struct{ size, stride, pad, upsample int }

// reach returns the lines of x, which has that many, that the lines [top, end) of y read.
func (w *window) reach(top, end, lines int) (from, to int) {
	return max(0, top*w.stride-w.pad) / w.upsample, min(lines, ((end-1)*w.stride-w.pad+w.size-1)/w.upsample+1)
}

func (c *call) describePicture(n *graph.Node) bool {
	x := n.Inputs[0]
	switch op := n.Op.(type) {
	case graph.Conv2D:
		c.window = &window{size: op.Size, stride: op.Stride, pad: op.Pad, upsample: 1}
		c.set(shapes{"C": x.Width(0), "UPSAMPLE": 1, "NORMED": false, "ACTIVATION": int(graph.Identity)},
			operands{"w": matrix(op.Weight), "bias": vector(op.Bias), "residual": {}, "moments": {}})
		c.need("SIZE", op.Size, 1)
		c.need("PAD", op.Pad, 0)
		c.need("STRIDE", op.Stride, 1)
		c.need("GROUPS", op.Groups, 1)
		if op.Groups == 1 {
			c.matrix = "w"
		}
	case graph.Upsample:
		c.shapes["FACTOR"], c.window = op.Factor, &window{size: 1, stride: 1, upsample: op.Factor}
	case graph.Shuffle:
		c.shapes["FACTOR"], c.window = op.Factor, &window{size: 1, stride: 1, upsample: op.Factor}
	case graph.Unshuffle:
		c.shapes["FACTOR"], c.window = op.Factor, &window{size: op.Factor, stride: op.Factor, upsample: 1}
	case graph.Rechannel:
		c.shapes["C"] = x.Width(0)
	case graph.PictureAttention:
		c.shapes["SCALE"] = op.Scale
		c.operands = operands{"q": whole(x), "k": whole(n.Inputs[1]), "v": whole(n.Inputs[2]), "y": written(whole(n))}
	case graph.GroupNorm:
	case graph.LinearAttention:
		c.set(shapes{"D": n.Last(), "EPSILON": op.Epsilon}, nil)
	case summary:
		c.shapes, c.operands["y"] = shapes{"H": op.of.Shape[0], "D": op.of.Last()}, written(byHead(n))
		if norm, ok := op.of.Op.(graph.GroupNorm); ok {
			c.shapes = shapes{"C": n.Last(), "GROUPS": norm.Groups, "EPSILON": norm.Epsilon}
			c.set(nil, operands{"norm": vector(norm.Weight), "bias": vector(norm.Bias)})
			c.need("NORM_OFFSET", normOffset(graph.Norm{Weight: norm.Weight}), float32(0))
		}
	default:
		return false
	}
	return true
}

// takePicture gives a step the summary that it reads, and has a convolution apply what precedes it, as far as its kernel
// says that it can: UPSAMPLE for an enlargement, ACTIVATION for an activation before that, and NORMED for a group norm before that.
func (f *fuser) takePicture(s *step, n *graph.Node) {
	switch n.Op.(type) {
	case graph.GroupNorm:
		s.operands["moments"] = byHead(f.summaries[n])
	case graph.LinearAttention:
		s.operands["sums"] = byHead(f.summaries[n])
	case graph.Conv2D:
		x := n.Inputs[0]
		take := func(constant string, value any) bool {
			if !s.kernel.Declares(constant) || !f.free(x) || len(f.readers[x]) > 1 {
				return false
			}
			s.shapes[constant], s.nodes, x = value, append(s.nodes, x), x.Inputs[0]
			return true
		}
		if op, ok := x.Op.(graph.Upsample); ok && take("UPSAMPLE", op.Factor) {
			s.window.upsample = op.Factor
		}
		if op, ok := x.Op.(graph.Activate); ok && len(x.Inputs) == 1 && op.Inner == 1 && op.Outer == 1 {
			take("ACTIVATION", int(op.Function))
		}
		if moments := f.summaries[x]; moments != nil && moments.Role == "moments" && take("NORMED", true) {
			s.operands["moments"] = byHead(moments)
		}
		s.operands["x"] = whole(x)
	}
}

// convolutionKernel is the fastest kernel that can compute a convolution. Tiles are of no use with only a few channels.
func (f *fuser) convolutionKernel(n *graph.Node, op graph.Conv2D) *shader.Kernel {
	const few, transformedBytes = 16, 36 * 4
	in, out := n.Inputs[0].Width(0), n.Width(0)
	switch {
	case op.Groups > 1 || in%4 != 0 || out < few:
		return shader.Builtin("conv2d")
	case !f.device.platform.has("conv2d_winograd"):
		return shader.Builtin("conv2d_tiled")
	case op.Size == 3 && op.Pad == 1 && op.Stride == 1 && in >= few && in%8 == 0 && out%4 == 0 && in*out*transformedBytes <= f.device.gpu.BindingLimit:
		return shader.Builtin("conv2d_winograd")
	}
	return shader.Builtin("conv2d_tiled")
}
