package tensor

import "slices"

// Gather picks values along an axis, by indices that may differ from row to row, where Take's are the same for all.
// The result has the shape of indices, whose other axes must equal x's.
// For logits [tokens, vocabulary] and ids [tokens], logits.Gather(-1, ids.Unsqueeze(-1)) is each token's own logit.
func (x *Tensor) Gather(axis int, indices *Tensor) *Tensor {
	axis = x.axis("Gather", axis)
	x.requireAligned("Gather", axis, indices)
	places := indices.ints("Gather")
	for i, place := range places {
		places[i] = x.index("Gather", axis, place)
	}
	_, length, inner := x.around(axis)
	result, picked := zeros("Gather", indices.shape), indices.shape[axis]
	each(len(places), 1, func(i int) {
		result.data[i] = x.data[(i/inner/picked*length+places[i])*inner+i%inner]
	})
	return result
}

// Diagonal replaces the last two axes by the values whose column is their row plus an offset.
// Of attention [heads, tokens, keys], Diagonal(-1) is what each token from the second on gives to the one before it.
func (x *Tensor) Diagonal(offset int) *Tensor {
	first := len(x.shape) - 2
	if first < 0 {
		fail("Diagonal", "shape %v has fewer than two axes", x.shape)
	}
	rows, columns := x.shape[first], x.shape[first+1]
	if offset != 0 && (offset <= -rows || offset >= columns) {
		fail("Diagonal", "shape %v has no diagonal at offset %d", x.shape, offset)
	}
	top, left := max(-offset, 0), max(offset, 0)
	length := min(rows-top, columns-left)
	result := zeros("Diagonal", append(slices.Clone(x.shape[:first]), length))
	each(len(result.data), 1, func(i int) {
		matrix, along := i/length, i%length
		result.data[i] = x.data[(matrix*rows+top+along)*columns+left+along]
	})
	return result
}
