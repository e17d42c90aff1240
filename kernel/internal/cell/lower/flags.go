package lower

import (
	"flag"
	"maps"
	"reflect"
)

// flagDefiners are the functions that add a flag to the command line. The first string that each takes is its name.
var flagDefiners = map[string]any{
	"Bool": flag.Bool, "BoolVar": flag.BoolVar, "Duration": flag.Duration, "DurationVar": flag.DurationVar,
	"Int": flag.Int, "IntVar": flag.IntVar, "Int64": flag.Int64, "Int64Var": flag.Int64Var,
	"Uint": flag.Uint, "UintVar": flag.UintVar, "Uint64": flag.Uint64, "Uint64Var": flag.Uint64Var,
	"Float64": flag.Float64, "Float64Var": flag.Float64Var, "String": flag.String, "StringVar": flag.StringVar,
	"Func": flag.Func, "BoolFunc": flag.BoolFunc, "TextVar": flag.TextVar, "Var": flag.Var,
}

// withFlagDefiners adds stand-ins that replace a flag where the originals panic, so that its cell can run again.
func withFlagDefiners(others map[string]any) map[string]any {
	all := maps.Clone(others)
	for name, definer := range flagDefiners {
		define := reflect.ValueOf(definer)
		all["flag."+name] = reflect.MakeFunc(define.Type(), func(arguments []reflect.Value) []reflect.Value {
			for _, argument := range arguments {
				if argument.Kind() == reflect.String {
					removeFlag(flag.CommandLine, argument.String())
					break
				}
			}
			return define.Call(arguments)
		}).Interface()
	}
	return all
}

// removeFlag makes the set anew in place, since package flag has no call that removes one.
func removeFlag(set *flag.FlagSet, name string) {
	if set.Lookup(name) == nil {
		return
	}
	rest := flag.NewFlagSet(set.Name(), set.ErrorHandling())
	rest.Usage = set.Usage
	if set.Output() != rest.Output() { // else it goes on following os.Stderr
		rest.SetOutput(set.Output())
	}
	set.VisitAll(func(one *flag.Flag) {
		if one.Name != name {
			rest.Var(one.Value, one.Name, one.Usage)
			rest.Lookup(one.Name).DefValue = one.DefValue
		}
	})
	*set = *rest
}
