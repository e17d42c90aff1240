// Command dopplernb is a Jupyter kernel for Go with a WebGPU inference engine inside.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/dopplernb/dopplernb/bindings"
	"github.com/dopplernb/dopplernb/kernel"
)

// command is a row of the table below.
type command struct {
	// usage shows the operands and the main flags.
	usage, summary string
	// run declares its flags on flags, and calls parse. ctx ends on SIGINT or SIGTERM.
	run func(ctx context.Context, flags *flag.FlagSet, arguments []string) error
}

var commands = map[string]command{
	"bench":    {"MODEL [--json] [--backend B] [--path P] [--quantize Q]", "measure a model's prefill and decode speed", runBench},
	"build":    {"PACKAGE[@VERSION]... [-o FILE]", "build a kernel that has more Go packages compiled in", runBuild},
	"cluster":  {"> run_on_cluster.py", "print the script that runs a notebook on a Dask cluster", runCluster},
	"doctor":   {"", "check adapters, drivers, XLA, Jupyter and the model cache", runDoctor},
	"examples": {"DIR", "write out the example notebooks", runExamples},
	"install":  {"[--user | --prefix DIR]", "register the kernel with Jupyter", runInstall},
	"kernel":   {"-f CONNECTION_FILE", "be the ZeroMQ kernel that Jupyter starts", runKernel},
	"run":      {"IN.ipynb [-o OUT.ipynb] [-p name=value]", "run a notebook, with no Python", runNotebook},
	"serve":    {"[--addr HOST:PORT] [--token T]", "offer kernels over HTTP and websockets", runServe},
	"tracer":   {"> trace_transformers.py", "print the script that traces a transformers model", runTracer},
	"tune":     {"MODEL [-o FILE] [--budget 5m] [--path P] [--quantize Q]", "tune a model's kernels for this GPU, and save a path", runTune},
	"version":  {"", "print the version", runVersion},
}

// workerCommand is how a kernel starts this binary again to run its cells. It is not for users.
const workerCommand = "worker"

// The exit statuses besides success.
const (
	failed  = 1
	misused = 2
)

func main() { os.Exit(dispatch(os.Args[1:])) }

func dispatch(arguments []string) int {
	if len(arguments) == 0 {
		printCommands(os.Stderr)
		return misused
	}
	name := arguments[0]
	if name == "--version" || name == "-version" {
		name = "version"
	}
	chosen, known := commands[name]
	switch {
	case name == workerCommand:
		return report(name, kernel.Work(bindings.Extension))
	case slices.Contains([]string{"help", "-h", "-help", "--help"}, name):
		printCommands(os.Stdout)
		return 0
	case !known:
		fmt.Fprintf(os.Stderr, "dopplernb: there is no command %q\n\n", name)
		printCommands(os.Stderr)
		return misused
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once, unless the command catches it
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	err := chosen.run(ctx, flags, arguments[1:])

	var misuse usageError
	switch {
	case errors.Is(err, flag.ErrHelp):
		chosen.printUsage(os.Stdout, flags)
		return 0
	case errors.As(err, &misuse):
		fmt.Fprintf(os.Stderr, "dopplernb %s: %v\n\n", name, err)
		chosen.printUsage(os.Stderr, flags)
		return misused
	}
	return report(name, err)
}

func report(name string, err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "dopplernb %s: %v\n", name, err)
	return failed
}

func printCommands(writer io.Writer) {
	fmt.Fprint(writer, "dopplernb runs Go notebooks in which a model can be opened up.\n\nUsage: dopplernb COMMAND, where COMMAND -h tells more.\n\n")
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintf(writer, "  %-9s %s\n", name, commands[name].summary)
	}
}

func (c command) printUsage(writer io.Writer, flags *flag.FlagSet) {
	fmt.Fprintf(writer, "Usage: %s\n%s\n\n", strings.TrimSpace("dopplernb "+flags.Name()+" "+c.usage), c.summary)
	flags.SetOutput(writer)
	flags.PrintDefaults()
}

// usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// parseAny reads flags on either side of the operands.
func parseAny(flags *flag.FlagSet, arguments []string) (operands []string, err error) {
	for {
		if err := flags.Parse(arguments); err != nil {
			return nil, usageError{err}
		}
		if flags.NArg() == 0 {
			return operands, nil
		}
		operands, arguments = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

// parse is parseAny for a command that takes count operands.
func parse(flags *flag.FlagSet, arguments []string, count int) (operands []string, err error) {
	switch operands, err = parseAny(flags, arguments); {
	case err != nil:
		return nil, err
	case len(operands) < count:
		return nil, usageError{errors.New("an argument is missing")}
	case len(operands) > count:
		return nil, usageError{fmt.Errorf("unexpected argument %q", operands[count])}
	}
	return operands, nil
}

// repeated declares a flag that can be given several times.
func repeated(flags *flag.FlagSet, name, usage string) *[]string {
	values := new([]string)
	flags.Func(name, usage+"; can be repeated", func(value string) error {
		*values = append(*values, value)
		return nil
	})
	return values
}

// worker has sessions start this same binary to run their cells.
func worker() (kernel.Worker, error) {
	binary, err := os.Executable()
	return kernel.Worker{binary, workerCommand}, err
}

func runVersion(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	_, err := parse(flags, arguments, 0)
	if err == nil {
		fmt.Println("dopplernb", kernel.Version())
	}
	return err
}
