package doppler

import "github.com/dopplernb/dopplernb/engine/tensor"

// Tensor is an immutable array of float32 on the host. Axes and indices may be negative, and arithmetic broadcasts as NumPy's does.
// Its methods are compiled, and so far faster than a loop in a cell. It shows as statistics, a heat map and a histogram.
type Tensor = tensor.Tensor

// NewTensor returns a tensor that holds a copy of data. With no shape it is a vector. One length may be -1, and is then inferred.
func NewTensor(data []float32, shape ...int) *Tensor { return tensor.New(data, shape...) }

// Full returns a tensor that holds one value everywhere: Full(0, 3, 4) is a matrix of zeros.
func Full(value float64, shape ...int) *Tensor { return tensor.Full(value, shape...) }

// Range returns the vector 0, 1, ... n-1.
func Range(n int) *Tensor { return tensor.Range(n) }

// Noise returns values drawn from the standard normal distribution. The same seed gives the same values.
func Noise(seed int, shape ...int) *Tensor { return tensor.Noise(seed, shape...) }

// Stack joins tensors of one shape along a new first axis.
func Stack(parts ...*Tensor) *Tensor { return tensor.Stack(parts...) }

// Concat joins tensors along an axis that they have.
func Concat(axis int, parts ...*Tensor) *Tensor { return tensor.Concat(axis, parts...) }

// ReadTensor reads a .npy file, or a .safetensors file that holds one tensor. x.Save writes either.
func ReadTensor(file string) *Tensor { return must(tensor.Read(file)) }

// ReadTensors reads every tensor of a .safetensors file, by name.
func ReadTensors(file string) map[string]*Tensor { return must(tensor.ReadAll(file)) }

// SaveTensors writes named tensors to a .safetensors file.
func SaveTensors(file string, tensors map[string]*Tensor) { check(tensor.SaveAll(file, tensors)) }
