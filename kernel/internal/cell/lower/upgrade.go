package lower

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// containers are the packages whose types an upgrade enters. Others may be in use by goroutines of their own.
var containers = []string{"", typeid.Main, "container/list", "container/ring", "errors", "fmt"}

func isContainer(path string) bool {
	return slices.Contains(containers, path) || typeid.IsLibraryPath(path)
}

// upgrade gives the newest method sets to the values that interfaces hold, in all that the variables lead to.
type upgrade struct {
	*build
	seen    map[visit]bool
	pending []reflect.Value // addressable
	// enterMaps is false while goroutines of earlier cells run: to read a map that one of them writes is fatal.
	enterMaps bool
	// canHide picks the types that have room for a stale value.
	canHide func(reflect.Type) bool
	// missed says that a stale value may be in a place that cannot be entered.
	missed bool
}

type visit struct {
	address unsafe.Pointer
	length  int
	typ     reflect.Type
}

// upgradeVariables warns of the places where it may have missed a value.
func (b *build) upgradeVariables() syntax.Errors {
	u := &upgrade{build: b, seen: map[visit]bool{}, enterMaps: b.machine.Idle(), canHide: leadsTo(b.fitsStale)}
	var places []string
	for variable, pointer := range b.storage {
		u.pending, u.missed = append(u.pending, pointer.Elem()), false
		for len(u.pending) > 0 { // and not by recursion, since a list can be long
			last := u.pending[len(u.pending)-1]
			u.pending = u.pending[:len(u.pending)-1]
			u.inPlace(last)
		}
		if u.missed {
			places = append(places, variable.Name())
		}
	}
	slices.Sort(places)
	if !u.enterMaps {
		places = append(places, "a map or a running goroutine")
	}
	if places == nil {
		return nil
	}
	var names []string
	for _, form := range b.stale {
		names = append(names, strings.TrimPrefix(form.String(), typeid.Main+"."))
	}
	const format = "the methods of %s have changed, but compiled code such as fmt sees the earlier ones on any value already inside %s: put it there again"
	return syntax.Errors{{Message: fmt.Sprintf(format, strings.Join(names, ", "), strings.Join(slices.Compact(places), ", "))}}
}

// isDynamic reports whether a type says nothing of what its values lead to.
func isDynamic(typ reflect.Type) bool {
	return typ.Kind() == reflect.Interface || typ.Kind() == reflect.Func || typ.Kind() == reflect.UnsafePointer
}

func (b *build) fitsStale(part reflect.Type) bool {
	return part.Kind() == reflect.UnsafePointer || part.Kind() == reflect.Interface &&
		slices.ContainsFunc(b.stale, func(form reflect.Type) bool { return reflect.PointerTo(form).Implements(part) })
}

// leadsTo returns a test of whether a type is, holds or points to a wanted one.
func leadsTo(wanted func(reflect.Type) bool) func(reflect.Type) bool {
	var search func(typ reflect.Type, seen map[reflect.Type]bool) bool
	search = func(typ reflect.Type, seen map[reflect.Type]bool) bool {
		// The notebook's own types keep no value of a cell's.
		if seen[typ] || strings.HasPrefix(typ.PkgPath(), host.OwnModule) {
			return false
		}
		seen[typ] = true
		switch typ.Kind() {
		case reflect.Map:
			return search(typ.Key(), seen) || search(typ.Elem(), seen)
		case reflect.Array, reflect.Chan, reflect.Pointer, reflect.Slice:
			return search(typ.Elem(), seen)
		case reflect.Struct:
			return slices.ContainsFunc(slices.Collect(typ.Fields()), func(field reflect.StructField) bool { return search(field.Type, seen) })
		}
		return wanted(typ)
	}
	answers := map[reflect.Type]bool{}
	return func(typ reflect.Type) bool {
		answer, known := answers[typ]
		if !known {
			answer = search(typ, map[reflect.Type]bool{})
			answers[typ] = answer
		}
		return answer
	}
}

func (u *upgrade) firstVisit(value reflect.Value, length int) bool {
	key := visit{value.UnsafePointer(), length, value.Type()}
	first := !u.seen[key]
	u.seen[key] = true
	return first
}

// copied returns an upgraded copy of a value that has no address.
func (u *upgrade) copied(value reflect.Value) (copied reflect.Value, changed bool) {
	copied = reflect.New(value.Type()).Elem()
	copied.Set(value)
	return copied, u.inPlace(copied)
}

// inPlace reports whether it changed the value's own memory.
func (u *upgrade) inPlace(value reflect.Value) (changed bool) {
	kind := value.Kind()
	if !u.worthEntering(value.Type()) || value.IsZero() {
		return false
	}
	if kind != reflect.Interface && kind != reflect.Func && !isContainer(value.Type().PkgPath()) {
		u.missed = u.missed || u.canHide(value.Type())
		return false
	}
	switch kind {
	case reflect.Interface:
		held, inside := value.Elem(), false
		if u.worthEntering(held.Type()) {
			held, inside = u.copied(held)
		}
		newest := u.versions.box(held, value.Type())
		if changed = inside || newest.Type() != held.Type(); changed {
			value.Set(newest)
		}
	case reflect.Func:
		u.captured(value)
	case reflect.Chan:
		u.missed = u.missed || value.Len() > 0 && u.canHide(value.Type())
	case reflect.Pointer:
		if u.firstVisit(value, 1) {
			u.pending = append(u.pending, value.Elem())
		}
	case reflect.Struct:
		for i := range value.NumField() {
			field := value.Field(i) // through its address, since it may be unexported
			changed = u.inPlace(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()) || changed
		}
	case reflect.Array, reflect.Slice:
		if kind == reflect.Array || u.firstVisit(value, value.Len()) {
			for i := range value.Len() {
				changed = u.inPlace(value.Index(i)) || changed
			}
		}
	case reflect.Map:
		if u.enterMaps && u.firstVisit(value, 0) {
			u.entries(value)
		}
	}
	return changed
}

// captured enters a closure. It mostly captures the addresses of variables, but a method value holds its receiver.
func (u *upgrade) captured(function reflect.Value) {
	if captured := machine.Captured(function); u.firstVisit(reflect.ValueOf(captured), len(captured)) {
		for i, value := range captured {
			if copied, changed := u.copied(value); changed {
				captured[i] = copied
			}
		}
	}
}

func (u *upgrade) entries(table reflect.Value) {
	for _, old := range table.MapKeys() {
		if !table.MapIndex(old).IsValid() {
			continue // NaN
		}
		key, keyChanged := u.copied(old)
		if element, changed := u.copied(table.MapIndex(old)); changed || keyChanged {
			table.SetMapIndex(old, reflect.Value{})
			table.SetMapIndex(key, element)
		}
	}
}
