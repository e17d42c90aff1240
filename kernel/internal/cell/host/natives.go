package host

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"sort"
	"unique"
)

// natives are the functions that the generic source declares without a body.
var natives = map[string]any{
	"slices.sortOrdered": sortOrdered,
	"slices.sortBy":      sortBy,
	"iter.pull":          iter.Pull[any],
	"unique.canonical":   unique.Make[any],
}

// sortOrdered sorts a slice of any ordered type at compiled speed.
func sortOrdered(slice any) {
	switch values := reflect.ValueOf(slice); {
	case values.Len() == 0:
	case values.Index(0).CanInt():
		sortAs(values, reflect.Value.Int, reflect.Value.SetInt)
	case values.Index(0).CanUint():
		sortAs(values, reflect.Value.Uint, reflect.Value.SetUint)
	case values.Index(0).CanFloat():
		sortAs(values, reflect.Value.Float, reflect.Value.SetFloat)
	default:
		sortAs(values, reflect.Value.String, reflect.Value.SetString)
	}
}

func sortAs[T cmp.Ordered](values reflect.Value, get func(reflect.Value) T, set func(reflect.Value, T)) {
	sorted := make([]T, values.Len())
	for i := range sorted {
		sorted[i] = get(values.Index(i))
	}
	slices.Sort(sorted)
	for i, value := range sorted {
		set(values.Index(i), value)
	}
}

// sortBy leaves equal elements where slices.SortFunc would, because package sort has the same algorithm.
func sortBy(slice, compare any, stable bool) {
	values, function := reflect.ValueOf(slice), reflect.ValueOf(compare)
	less := func(i, j int) bool {
		return function.Call([]reflect.Value{values.Index(i), values.Index(j)})[0].Int() < 0
	}
	if stable {
		sort.SliceStable(slice, less)
	} else {
		sort.Slice(slice, less)
	}
}
