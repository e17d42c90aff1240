// Package iterator recognises the iterators that users give.
package iterator

import (
	"iter"
	"reflect"
)

// Of returns a value as an iterator of T, or nil if it is none. It goes by the function's signature, since the
// iter.Seq[T] that a cell makes is another type than the compiled one.
func Of[T any](value any) iter.Seq[T] {
	given, wanted := reflect.ValueOf(value), reflect.TypeFor[iter.Seq[T]]()
	if given.Kind() != reflect.Func || !given.CanConvert(wanted) {
		return nil
	}
	return given.Convert(wanted).Interface().(iter.Seq[T])
}
