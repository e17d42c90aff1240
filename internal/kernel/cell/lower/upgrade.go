package lower

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/dopplernb/dopplernb/internal/kernel/cell/typeid"
)

// containers are the packages whose types an upgrade enters. Others may be in use by goroutines of their own.
var containers = []string{"", typeid.Main, "container/list", "container/ring", "errors", "fmt"}

// upgrade gives the newest method sets to the values that interfaces hold, in all that the variables lead to.
type upgrade struct {
	*versions
	seen    map[visit]bool
	pending []reflect.Value // addressable
	// enterMaps is false while goroutines of earlier cells run: to read a map that one of them writes is fatal.
	enterMaps bool
}

type visit struct {
	address unsafe.Pointer
	length  int
	typ     reflect.Type
}

func (b *build) upgradeVariables() {
	u := &upgrade{versions: &b.versions, seen: map[visit]bool{}, enterMaps: b.machine.Idle()}
	for variable := range b.storage {
		u.inPlace(b.Variable(variable))
	}
	for len(u.pending) > 0 { // and not by recursion, since a list can be long
		last := u.pending[len(u.pending)-1]
		u.pending = u.pending[:len(u.pending)-1]
		u.inPlace(last)
	}
}

func (u *upgrade) firstVisit(value reflect.Value, length int) bool {
	key := visit{value.UnsafePointer(), length, value.Type()}
	first := !value.IsNil() && !u.seen[key]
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
	if value.Kind() != reflect.Interface && !slices.Contains(containers, value.Type().PkgPath()) {
		return false
	}
	switch value.Kind() {
	case reflect.Interface:
		if !value.IsNil() {
			held, inside := u.copied(value.Elem())
			newest := u.box(held, value.Type())
			if changed = inside || newest.Type() != held.Type(); changed {
				value.Set(newest)
			}
		}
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
		if !isBasic(value.Type().Elem()) && (value.Kind() == reflect.Array || u.firstVisit(value, value.Len())) {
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
