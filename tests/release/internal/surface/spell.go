package surface

import (
	"fmt"
	"go/constant"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// spell writes a type with the flat package's names. types.TypeString cannot, since it keeps aliases and names.
func (f *flattener) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		var arguments []string
		for argument := range t.TypeArgs().Types() {
			arguments = append(arguments, f.spell(argument))
		}
		return f.name(t.Origin()) + bracketed(arguments)
	case *types.TypeParam:
		return parameterName(t)
	case *types.Pointer:
		return "*" + f.spell(t.Elem())
	case *types.Slice:
		return "[]" + f.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), f.spell(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", f.spell(t.Key()), f.spell(t.Elem()))
	case *types.Chan:
		keywords := [...]string{types.SendRecv: "chan", types.SendOnly: "chan<-", types.RecvOnly: "<-chan"}
		return fmt.Sprintf("%s (%s)", keywords[t.Dir()], f.spell(t.Elem()))
	case *types.Signature:
		return "func" + f.signature(t)
	case *types.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, field.Name()+" "+f.spell(field.Type()))
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
		return "interface{" + strings.Join(f.interfaceMembers(t), "; ") + "}"
	case *types.Union:
		var terms []string
		for term := range t.Terms() {
			spelled := f.spell(term.Type())
			if term.Tilde() {
				spelled = "~" + spelled
			}
			terms = append(terms, spelled)
		}
		return strings.Join(terms, " | ")
	default:
		return t.String()
	}
}

// name leaves unexported a type of the module that no promised package names, so apidiff pairs it by its uses.
func (f *flattener) name(named *types.Named) string {
	object := named.Obj()
	if object.Pkg() == nil {
		return object.Name()
	}
	if !f.owns(named) {
		path := object.Pkg().Path()
		if f.imports[path] == "" {
			f.imports[path] = unused(object.Pkg().Name(), f.imports)
		}
		return f.imports[path] + "." + object.Name()
	}
	if f.names[object] == "" {
		f.names[object] = unused(object.Pkg().Name()+"_"+object.Name(), f.names)
		f.reached = append(f.reached, named)
	}
	return f.names[object]
}

func unused[K comparable](name string, taken map[K]string) string {
	for slices.Contains(slices.Collect(maps.Values(taken)), name) {
		name += "_"
	}
	return name
}

func (f *flattener) signature(signature *types.Signature) string {
	spellAll := func(tuple *types.Tuple) (list []string) {
		for variable := range tuple.Variables() {
			list = append(list, f.spell(variable.Type()))
		}
		return list
	}
	parameters := spellAll(signature.Params())
	if last := len(parameters) - 1; signature.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	return fmt.Sprintf("(%s) (%s)", strings.Join(parameters, ", "), strings.Join(spellAll(signature.Results()), ", "))
}

// interfaceMembers lists the exported methods, and a constraint's sets of types.
func (f *flattener) interfaceMembers(methods *types.Interface) []string {
	var members []string
	for method := range methods.Methods() {
		if method.Exported() {
			members = append(members, method.Name()+f.signature(method.Signature()))
		}
	}
	for embedded := range methods.EmbeddedTypes() {
		if inner, ok := embedded.Underlying().(*types.Interface); !ok || !inner.IsMethodSet() {
			members = append(members, f.spell(embedded))
		}
	}
	return members
}

func (f *flattener) typeParameters(list *types.TypeParamList) string {
	var parameters []string
	for parameter := range list.TypeParams() {
		parameters = append(parameters, parameterName(parameter)+" "+f.spell(parameter.Constraint()))
	}
	return bracketed(parameters)
}

// ownArguments instantiates a generic type with its own parameters, as a receiver does.
func ownArguments(named *types.Named) string {
	var arguments []string
	for parameter := range named.TypeParams().TypeParams() {
		arguments = append(arguments, parameterName(parameter))
	}
	return bracketed(arguments)
}

// parameterName goes by position, since each method may have its own names for its type's parameters.
func parameterName(parameter *types.TypeParam) string { return fmt.Sprint("T", parameter.Index()) }

func bracketed(list []string) string {
	if list == nil {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func literal(value constant.Value) string {
	if value.Kind() == constant.Float { // whose exact form is a fraction, which would divide as integers
		return "1.0 * " + value.ExactString()
	}
	return value.ExactString()
}
