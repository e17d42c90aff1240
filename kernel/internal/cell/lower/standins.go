package lower

import (
	"errors"
	"flag"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// standIns replace the functions that would outlast a Stop, or end the kernel's process as if it were the cell's.
var standIns = withFlagDefiners(map[string]any{
	"time.Sleep": machine.Sleep,
	"os.Exit":    machine.Exit,

	"flag.Parse":            func() { _ = parseFlags(flag.CommandLine, os.Args[1:]) }, // as the original, it drops the error
	"(*flag.FlagSet).Parse": parseFlags,

	"log.Fatal":             func(values ...any) { log.Print(values...); machine.Exit(1) },
	"log.Fatalln":           func(values ...any) { log.Println(values...); machine.Exit(1) },
	"log.Fatalf":            func(format string, values ...any) { log.Printf(format, values...); machine.Exit(1) },
	"(*log.Logger).Fatal":   func(l *log.Logger, values ...any) { l.Print(values...); machine.Exit(1) },
	"(*log.Logger).Fatalln": func(l *log.Logger, values ...any) { l.Println(values...); machine.Exit(1) },
	"(*log.Logger).Fatalf": func(l *log.Logger, format string, values ...any) {
		l.Printf(format, values...)
		machine.Exit(1)
	},
})

// parseFlags is FlagSet.Parse, but for ending only the cell where that ends the process.
func parseFlags(set *flag.FlagSet, arguments []string) error {
	if set.ErrorHandling() != flag.ExitOnError {
		return set.Parse(arguments)
	}
	set.Init(set.Name(), flag.ContinueOnError)
	defer set.Init(set.Name(), flag.ExitOnError)
	err := set.Parse(arguments)
	if errors.Is(err, flag.ErrHelp) {
		machine.Exit(0)
	} else if err != nil {
		machine.Exit(2)
	}
	return err
}

// methodStandIns returns the stand-ins for methods of this name, by their receiver's type.
// A call through an interface can choose among them only when it runs.
func methodStandIns(name string) map[reflect.Type]reflect.Value {
	found := map[reflect.Type]reflect.Value{}
	for fullName, standIn := range standIns {
		if strings.HasSuffix(fullName, ")."+name) {
			found[reflect.TypeOf(standIn).In(0)] = reflect.ValueOf(standIn)
		}
	}
	return found
}
