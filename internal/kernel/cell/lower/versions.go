package lower

import (
	"reflect"
	"sync"

	"github.com/dopplernb/dopplernb/internal/kernel/cell/forge"
)

// versions relates the run-time forms of a type to which later cells added methods. A method set cannot grow in
// place, because the runtime caches it, so interfaces may still hold values of the earlier forms.
type versions struct {
	byLayout map[string][]reflect.Type
	newest   sync.Map // from each earlier form; read by running cells
}

func (v *versions) add(layout string, form reflect.Type) {
	if v.byLayout == nil {
		v.byLayout = map[string][]reflect.Type{}
	}
	if newest, _ := v.newest.Load(form); newest == nil {
		v.byLayout[layout] = append(v.byLayout[layout], form)
	}
	for _, earlier := range v.byLayout[layout] {
		v.newest.Store(earlier, form)
	}
}

func (v *versions) latest(form reflect.Type) reflect.Type {
	if newest, ok := v.newest.Load(form); ok {
		return newest.(reflect.Type)
	}
	if kind := form.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		if form.Name() != "" {
			return form
		}
		switch element := v.latest(form.Elem()); {
		case element == form.Elem():
		case kind == reflect.Pointer:
			return reflect.PointerTo(element)
		case kind == reflect.Slice:
			return reflect.SliceOf(element)
		default:
			return reflect.MapOf(form.Key(), element)
		}
	}
	return form
}

// assert is a type assertion on an interface value.
func (v *versions) assert(boxed reflect.Value, target reflect.Type) (reflect.Value, bool) {
	if boxed.IsNil() {
		return reflect.Zero(target), false
	}
	value := boxed.Elem()
	if value.Type() == target {
		return value, true
	}
	latest := v.latest(value.Type())
	switch {
	case target.Kind() != reflect.Interface:
		if latest == v.latest(target) {
			return forge.Cast(value, target), true
		}
	case latest.Implements(target):
		return forge.Cast(value, latest), true
	case value.Type().Implements(target):
		return value, true
	}
	return reflect.Zero(target), false
}

// equal is == on two values that are not numbers or strings.
func (v *versions) equal(a, b reflect.Value) bool {
	if a.Kind() != reflect.Interface {
		return a.Interface() == forge.Cast(b, a.Type()).Interface()
	}
	if a.IsNil() {
		return b.IsNil()
	}
	other, sameType := v.assert(b, a.Elem().Type())
	return sameType && a.Interface() == other.Interface()
}
