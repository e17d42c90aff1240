package shader

import "strings"

// Features is a set of the optional parts of WGSL: those that a device has, or that a kernel needs.
type Features uint32

// The features.
const (
	F16       Features = 1 << iota // the type f16
	Subgroups                      // subgroupAdd and its like
	PackedDot                      // dot4I8Packed, unpack4xU8 and their like
	Matrices                       // cooperative matrices, with f16 inputs and f32 sums
)

// Has reports whether the set holds all of the others.
func (f Features) Has(others Features) bool { return f&others == others }

// String lists the features, as in "f16, subgroups", or says "none".
func (f Features) String() string {
	var names []string
	for i, name := range []string{"f16", "subgroups", "packed dot products", "cooperative matrices"} {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}
