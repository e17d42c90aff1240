package lower

import (
	"reflect"
	"slices"
	"sync"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// versions relates the run-time forms of a type to which later cells added methods. A method set cannot grow in
// place, because the runtime caches it, so interfaces may still hold values of the earlier forms.
type versions struct {
	byLayout map[string][]reflect.Type
	newest   sync.Map // from each earlier form; read by running cells
}

// add makes a form the newest of its layout, and returns the one that it replaces, if any.
func (v *versions) add(layout string, form reflect.Type) (replaced reflect.Type) {
	if newest, _ := v.newest.Load(form); newest == nil {
		v.byLayout[layout] = append(v.byLayout[layout], form)
	}
	for _, earlier := range v.byLayout[layout] {
		if previous, _ := v.newest.Swap(earlier, form); previous != nil && previous != form {
			replaced = previous.(reflect.Type)
		}
	}
	return replaced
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

// box prepares a value for an interface, in the newest form that fits it.
func (v *versions) box(value reflect.Value, target reflect.Type) reflect.Value {
	if latest := v.latest(value.Type()); latest != value.Type() && latest.Implements(target) {
		return forge.Cast(value, latest)
	}
	return value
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
	if target.Kind() == reflect.Interface {
		if value = v.box(value, target); value.Type().Implements(target) {
			return value, true
		}
	} else if v.latest(value.Type()) == v.latest(target) {
		return forge.Cast(value, target), true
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

// boxing writes the conversion of a value to an interface.
func (f *function) boxing(in *ssa.MakeInterface) {
	mentioned := typeid.Mentioned(in.X.Type())
	if !slices.ContainsFunc(mentioned, typeid.IsUsers) {
		f.line("%s = %s", f.result(in), f.operand(in.X))
		return
	}
	if !f.isOnlyPrinted(in) {
		for _, named := range mentioned {
			f.boxed[f.typeOf(named)] = true
		}
	}
	// A later cell may add methods to the type, and a closure is not compiled again.
	versions, target := &f.versions, f.result(in).typ
	f.help(in, func(in values) values { return values{versions.box(in[0], target)} }, f.operand(in.X))
}

// isOnlyPrinted reports whether a value is among the variadic arguments of a cell's result, or of a function of fmt
// that keeps none of them.
func (f *function) isOnlyPrinted(value ssa.Value) bool {
	store, _ := onlyUser(value).(*ssa.Store)
	if store == nil || literalOf(store.Addr) == nil || literalOf(store.Addr).Comment != "varargs" {
		return false
	}
	for _, user := range *literalOf(store.Addr).Referrers() {
		if list, ok := user.(*ssa.Slice); ok {
			if call, ok := onlyUser(list).(*ssa.Call); ok && call.Call.StaticCallee() != nil {
				callee := call.Call.StaticCallee().Object()
				return callee != nil && (f.natives[callee] != nil || callee.Pkg().Path() == "fmt" && callee.Name() != "Errorf")
			}
		}
	}
	return false
}
