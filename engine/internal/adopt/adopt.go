// Package adopt lets the engine make and read tensors without a copy. Package tensor exports no way to do so,
// since whoever kept the slice could then change a tensor.
package adopt

// Tensor is set by package tensor. It returns a *tensor.Tensor over data, which fills the shape and is never written again.
var Tensor func(data []float32, shape []int) any

// Values is set by package tensor too. It returns a *tensor.Tensor's own values, which must not be written.
var Values func(x any) []float32
