package lower

import (
	"flag"
	"log"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// standIns replace the functions that would outlast a Stop, or act on the kernel's process as if it were the cell's.
var standIns = map[string]any{
	"time.Sleep": machine.Sleep,
	"os.Exit":    machine.Exit,
	"flag.Parse": func() { _ = flag.CommandLine.Parse(nil) }, // no arguments, so no error

	"log.Fatal":             func(values ...any) { log.Print(values...); machine.Exit(1) },
	"log.Fatalln":           func(values ...any) { log.Println(values...); machine.Exit(1) },
	"log.Fatalf":            func(format string, values ...any) { log.Printf(format, values...); machine.Exit(1) },
	"(*log.Logger).Fatal":   func(l *log.Logger, values ...any) { l.Print(values...); machine.Exit(1) },
	"(*log.Logger).Fatalln": func(l *log.Logger, values ...any) { l.Println(values...); machine.Exit(1) },
	"(*log.Logger).Fatalf": func(l *log.Logger, format string, values ...any) {
		l.Printf(format, values...)
		machine.Exit(1)
	},
}
