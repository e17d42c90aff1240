package weights

import "fmt"

// regrouping is a matrix as its file has it, when that differs in the order of the heads along each row.
type regrouping struct {
	stored        *Tensor
	heads, groups int
}

// RegroupedFrom returns t, noting that stored is the same matrix with the heads along its rows in another order:
// the first of each of t's groups, then the second of each, and so on. Where a block spans heads, t has to be
// expanded, but a product that reorders its input can read stored as it lies.
func (t *Tensor) RegroupedFrom(stored *Tensor, heads, groups int) *Tensor {
	return t.once(fmt.Sprintf("regrouped from %p %d %d", stored, heads, groups), func() *Tensor {
		result := t.view(t.Type, t.Shape, t.read)
		result.regrouping = &regrouping{stored, heads, groups}
		return result
	})
}

// Stored returns the matrix that RegroupedFrom noted, or else t.
func (t *Tensor) Stored() *Tensor {
	if t.regrouping == nil {
		return t
	}
	return t.regrouping.stored.Renamed(t.Name)
}

// StoredGroups returns the groups that RegroupedFrom noted for so many heads, or else zero.
func (t *Tensor) StoredGroups(heads int) int {
	if t.regrouping == nil || t.regrouping.heads != heads {
		return 0
	}
	return t.regrouping.groups
}
