package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// The ops of pictures. A picture is channel-last: it has a row [C] for each pixel, line after line from the top left,
// so Linear, Norm, Activate, Add, AddVector, Slice and Edit apply to it as they do to tokens. A batch states a base grid,
// and a node whose rows are Pixels is Node.Zoom times as high and as wide. Below, x[i, j, c] is line i, column j, channel c.

// Conv2D is a convolution with a square window. With n = in / Groups channels to a group, and g = o / (out / Groups):
//
//	y[i, j, o] = Bias[o] + Σ_u Σ_v Σ_c Weight[o, (u×Size + v)×n + c] × x[i×Stride + u − Pad, j×Stride + v − Pad, g×n + c]
//
// for u, v < Size and c < n. x is zero outside the picture, on every side, and y is 1 / Stride as high and as wide.
// Weight is the matrix [out, Size×Size×n], and Bias is [out] or nil.
type Conv2D struct {
	Weight, Bias              *weights.Tensor
	Size, Stride, Pad, Groups int
}

// GroupNorm is (x − mean) / √(variance + Epsilon) × Weight + Bias. The mean and the biased variance are those of a run of
// C / Groups channels over the whole picture. Weight and Bias are [C].
type GroupNorm struct {
	Weight, Bias *weights.Tensor
	Groups       int
	Epsilon      float32
}

// Upsample is y[i, j, c] = x[i / Factor, j / Factor, c].
type Upsample struct {
	weightless
	Factor int
}

// Shuffle turns channels into pixels: with f = Factor, y[i, j, c] = x[i / f, j / f, (c×f + i%f)×f + j%f].
type Shuffle struct {
	weightless
	Factor int
}

// Unshuffle undoes a Shuffle: y[i, j, (c×f + u)×f + v] = x[i×f + u, j×f + v, c].
type Unshuffle struct {
	weightless
	Factor int
}

// Rechannel changes the number of channels by a whole factor r. To more, y[c] = x[c / r]; to fewer, y[c] is the mean of x[c×r : (c+1)×r].
type Rechannel struct{ weightless }

// PictureAttention is attention of one head in which each pixel sees all: softmax(Scale × q kᵀ) v, for its inputs
// q, k and v, each [C]. No backend may hold the scores of a large picture all at once.
type PictureAttention struct {
	weightless
	Scale float32
}

// LinearAttention is the ReLU attention of EfficientViT (Cai et al. 2023). Its input is [H, 3×D]: q, k and v for each head.
// It gives [H, D]. With sums over all pixels p of the picture, and q and k after a ReLU:
//
//	y = Σ_p (q · k_p) v_p / (Σ_p (q · k_p) + Epsilon)
//
// which takes linear time by way of the sums Σ_p k_p ⊗ v_p and Σ_p k_p.
type LinearAttention struct {
	weightless
	Epsilon float32
}

func (Conv2D) Kind() string           { return "conv2d" }
func (GroupNorm) Kind() string        { return "group_norm" }
func (Upsample) Kind() string         { return "upsample" }
func (Shuffle) Kind() string          { return "shuffle" }
func (Unshuffle) Kind() string        { return "unshuffle" }
func (Rechannel) Kind() string        { return "rechannel" }
func (PictureAttention) Kind() string { return "picture_attention" }
func (LinearAttention) Kind() string  { return "linear_attention" }

func (op Conv2D) Weights() (_, _ []*weights.Tensor)    { return present(op.Weight), present(op.Bias) }
func (op GroupNorm) Weights() (_, _ []*weights.Tensor) { return nil, present(op.Weight, op.Bias) }

// Picture adds a picture that the host supplies, as a tensor of the same name.
func (b *Builder) Picture(name string, zoom int, shape ...int) *Node {
	return b.Supplied(Input{Name: name}, zoom, shape...).As(name)
}

// resampled adds a picture of that many channels, up / down times as high and as wide as x.
func (b *Builder) resampled(op Op, x *Node, channels, up, down int) *Node {
	b.Require(x.Rows == Pixels && up > 0 && down > 0 && x.Zoom*up%down == 0, "%s is no picture that can be resized by %d/%d", x, up, down)
	n := b.add(op, []int{channels}, x)
	n.Zoom = x.Zoom * up / max(down, 1)
	return n
}

// Conv2D adds a convolution to that many channels.
func (b *Builder) Conv2D(x *Node, op Conv2D, channels int) *Node {
	in, groups := x.Width(0), max(op.Groups, 1)
	b.Require(op.Groups > 0 && in%groups == 0 && channels%groups == 0, "%d and %d channels do not divide into %d groups", in, channels, op.Groups)
	b.Require(0 <= op.Pad && op.Pad < op.Size, "a window of %d cannot be padded by %d", op.Size, op.Pad)
	b.requireShape(op.Weight, channels, op.Size*op.Size*in/groups)
	b.requireShape(op.Bias, channels)
	return b.resampled(op, x, channels, 1, op.Stride)
}

// GroupNorm adds a norm over groups of channels.
func (b *Builder) GroupNorm(x *Node, op GroupNorm) *Node {
	b.Require(op.Groups > 0 && x.Width(0)%op.Groups == 0, "%d channels do not divide into %d groups", x.Width(0), op.Groups)
	b.requireShape(op.Weight, x.Width(0))
	b.requireShape(op.Bias, x.Width(0))
	return b.resampled(op, x, x.Width(0), 1, 1)
}

// Upsample adds x with each pixel repeated.
func (b *Builder) Upsample(x *Node, factor int) *Node {
	return b.resampled(Upsample{Factor: factor}, x, x.Width(0), factor, 1)
}

// Shuffle adds x with its channels spread over factor² pixels.
func (b *Builder) Shuffle(x *Node, factor int) *Node {
	pixels := max(factor*factor, 1)
	b.Require(x.Width(0)%pixels == 0, "the %d channels of %s cannot be spread over %d pixels", x.Width(0), x, pixels)
	return b.resampled(Shuffle{Factor: factor}, x, x.Width(0)/pixels, factor, 1)
}

// Unshuffle adds x with each square of factor² pixels gathered into one.
func (b *Builder) Unshuffle(x *Node, factor int) *Node {
	return b.resampled(Unshuffle{Factor: factor}, x, x.Width(0)*factor*factor, 1, factor)
}

// Rechannel adds x with its channels repeated or averaged.
func (b *Builder) Rechannel(x *Node, channels int) *Node {
	in := x.Width(0)
	b.Require(min(in, channels) > 0 && max(in, channels)%min(in, channels) == 0, "the %d channels of %s cannot be repeated or averaged to %d", in, x, channels)
	return b.resampled(Rechannel{}, x, channels, 1, 1)
}

// PictureAttention adds attention among all pixels.
func (b *Builder) PictureAttention(q, k, v *Node, scale float32) *Node {
	b.requireAlike(q, k)
	b.requireAlike(q, v)
	return b.add(PictureAttention{Scale: scale}, []int{q.Width(0)}, q, k, v)
}

// LinearAttention adds linear attention over qkv, whose rows are read as [H, 3×headSize].
func (b *Builder) LinearAttention(qkv *Node, headSize int, epsilon float32) *Node {
	perHead := max(3*headSize, 1)
	b.Require(qkv.Width(0)%perHead == 0, "the %d channels of %s do not divide into heads of 3 × %d", qkv.Width(0), qkv, headSize)
	return b.add(LinearAttention{Epsilon: epsilon}, []int{qkv.Width(0) / perHead, headSize}, qkv)
}
