package sparse

import "github.com/dopplernb/dopplernb/engine/nn"

// The normalisations that depend on the row, by SAELens's names.
const (
	layerNorm    = "layer_norm"
	constantNorm = "constant_norm_rescale"
)

// Form is what an autoencoder computes, apart from its weights.
type Form struct {
	jumps         bool // each feature has a threshold
	k             int  // how many features it keeps, or zero for all
	subtractsBias bool // b_dec, from its input
	centred       bool // it was trained on rows with a mean of zero
	normalisation string
}

// Reconstruct is the module that returns its reconstruction of x.
func (f Form) Reconstruct(b *nn.Builder, x nn.Value) nn.Value {
	features, decode := f.encode(b, x)
	return decode(features.As("features"))
}

// WithError is the module that also adds what the reconstruction lacks. That is taken from the unedited features, and
// is a constant, so it cancels neither an edit nor a gradient.
func (f Form) WithError(b *nn.Builder, x nn.Value) nn.Value {
	features, decode := f.encode(b, x)
	lacking := x.Sub(decode(features)).Detach()
	return decode(features.As("features")).Add(lacking.As("error"))
}

// encode returns a row's features, and the function that makes such a row of any features.
func (f Form) encode(b *nn.Builder, x nn.Value) (nn.Value, func(nn.Value) nn.Value) {
	shape := x.Shape() // [width], or [heads, size]
	row, restore := f.normalise(x.Reshape(-1))
	if f.subtractsBias {
		row = row.Sub(b.Weight("b_dec"))
	}
	features := f.activate(b, row.MatMul(b.Weight("W_enc")).Add(b.Weight("b_enc")))
	return features, func(features nn.Value) nn.Value {
		return restore(features.MatMul(b.Weight("W_dec")).Add(b.Weight("b_dec"))).Reshape(shape...)
	}
}

func (f Form) activate(b *nn.Builder, x nn.Value) nn.Value {
	if f.jumps {
		x = x.Mul(x.Greater(b.Weight("threshold")))
	}
	if f.k == 0 {
		return x.ReLU()
	}
	ids := x.TopK(f.k)
	return x.Gather(ids).ReLU().Scatter(ids, x.Shape()[0])
}

// normalise returns a row as the autoencoder's inputs were in training, and the function that undoes that.
func (f Form) normalise(x nn.Value) (nn.Value, func(nn.Value) nn.Value) {
	restore := func(y nn.Value) nn.Value { return y }
	// Centring the weights that write to the residual stream takes away each row's mean, and does nothing else.
	if f.centred || f.normalisation == layerNorm {
		mean := x.Mean()
		x = x.Sub(mean)
		restore = func(y nn.Value) nn.Value { return y.Add(mean) }
	}
	if f.normalisation == "" {
		return x, restore
	}
	// A row of zeros must not reach the root, whose slope is infinite there.
	square := x.Square().Mean()
	empty := square.Equal(0)
	if f.normalisation == constantNorm {
		scale := square.Add(empty).Sqrt()
		return x.Div(scale), func(y nn.Value) nn.Value { return restore(y.Mul(scale)) }
	}
	const epsilon = 1e-5 // which SAELens adds on the way in only
	width := float64(x.Shape()[0])
	deviation := square.Mul(width / (width - 1)).Add(empty).Sqrt().Sub(empty)
	return x.Div(deviation.Add(epsilon)), func(y nn.Value) nn.Value { return restore(y.Mul(deviation)) }
}
