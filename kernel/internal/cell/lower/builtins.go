package lower

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// builtin returns the helper for a built-in function, or for one that go/ssa adds.
func (f *function) builtin(name string, results []reflect.Type) helper {
	if body := fixedBuiltins[name]; body != nil {
		return body
	}
	convert := func(value any) values { return values{reflect.ValueOf(value).Convert(results[0])} }
	switch name {
	case "complex":
		return func(in values) values { return convert(complex(in[0].Float(), in[1].Float())) }
	case "real":
		return func(in values) values { return convert(real(in[0].Complex())) }
	case "imag":
		return func(in values) values { return convert(imag(in[0].Complex())) }
	case "ssa:deferstack", "SliceData":
		return func(in values) values { return pointerTo(results[0], in[0].UnsafePointer()) }
	case "StringData":
		return func(in values) values { return convert(unsafe.StringData(in[0].String())) }
	case "Add":
		return func(in values) values { return convert(unsafe.Add(in[0].UnsafePointer(), integer(in[1]))) }
	case "Slice":
		return func(in values) values {
			return values{reflect.SliceAt(results[0].Elem(), in[0].UnsafePointer(), integer(in[1]))}
		}
	case "String":
		return func(in values) values { return convert(unsafe.String((*byte)(in[0].UnsafePointer()), integer(in[1]))) }
	case "Sizeof":
		return func(in values) values { return convert(in[0].Type().Size()) }
	case "Alignof":
		return func(in values) values { return convert(in[0].Type().Align()) }
	}
	refuse(f.position, "the built-in function %s is not available here", name)
	return nil
}

// fixedBuiltins are those whose helper does not depend on the type of the result.
var fixedBuiltins = map[string]helper{
	"append": func(in values) values {
		if in[1].Kind() == reflect.String {
			in[1] = reflect.ValueOf([]byte(in[1].String()))
		}
		return values{reflect.AppendSlice(in[0], in[1])}
	},
	"copy":    func(in values) values { return values{reflect.ValueOf(reflect.Copy(in[0], in[1]))} },
	"clear":   func(in values) values { in[0].Clear(); return nil },
	"close":   func(in values) values { in[0].Close(); return nil },
	"delete":  func(in values) values { in[0].SetMapIndex(in[1], reflect.Value{}); return nil },
	"panic":   func(in values) values { machine.Panic(in[0].Interface()); return nil },
	"print":   printer("", ""),
	"println": printer(" ", "\n"),
	"min":     extreme(false),
	"max":     extreme(true),
	"recover": func(in values) values {
		return values{reflect.ValueOf(new((*machine.Frame)(in[0].UnsafePointer()).Recover())).Elem()}
	},
	"ssa:wrapnilchk": func(in values) values {
		if in[0].IsNil() {
			typ := in[0].Type().Elem()
			panic(runtimeError(fmt.Sprintf("value method %s.%s called using nil *%s pointer", typ, in[2], typ.Name())))
		}
		return in[:1]
	},
}

func extreme(largest bool) helper {
	return func(in values) values {
		best := reflect.New(in[0].Type()).Elem()
		best.Set(in[0])
		for _, value := range in[1:] {
			switch {
			case best.CanInt():
				best.SetInt(pick(largest, best.Int(), value.Int()))
			case best.CanUint():
				best.SetUint(pick(largest, best.Uint(), value.Uint()))
			case best.CanFloat():
				best.SetFloat(pick(largest, best.Float(), value.Float()))
			default:
				best.SetString(pick(largest, best.String(), value.String()))
			}
		}
		return values{best}
	}
}

func pick[T int64 | uint64 | float64 | string](largest bool, a, b T) T {
	if largest {
		return max(a, b)
	}
	return min(a, b)
}

// printer is print or println, which write to standard error and call no String method.
func printer(separator, end string) helper {
	return func(in values) values {
		var texts []string
		for _, value := range in {
			switch typ := value.Type(); {
			case isBasic(typ):
				texts = append(texts, fmt.Sprint(value.Convert(basicOfKind(typ.Kind()))))
			case typ.Kind() == reflect.Slice:
				texts = append(texts, fmt.Sprintf("[%d/%d]%p", value.Len(), value.Cap(), value.UnsafePointer()))
			case isPointer(typ) || typ.Kind() == reflect.Map || typ.Kind() == reflect.Chan || typ.Kind() == reflect.Func:
				texts = append(texts, fmt.Sprintf("%p", value.UnsafePointer()))
			default:
				texts = append(texts, fmt.Sprint(value))
			}
		}
		fmt.Fprint(os.Stderr, strings.Join(texts, separator)+end)
		return nil
	}
}

func basicOfKind(kind reflect.Kind) reflect.Type {
	for _, zero := range zeros {
		if reflect.TypeOf(zero).Kind() == kind {
			return reflect.TypeOf(zero)
		}
	}
	return anyType
}
