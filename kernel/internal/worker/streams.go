package worker

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// standardOutput keeps os.Stdout or os.Stderr working after a cell has closed it.
//
// Cells get a duplicate of the descriptor. If they could close 1 or 2, the next file that they opened would take the
// number, and with it all that C libraries and the runtime print.
type standardOutput struct {
	variable **os.File
	// file is what the variable held at the start. It is mended in place, since loggers and writers hold on to it.
	file *os.File
	// original owns descriptor 1 or 2. Unreferenced, it would be closed.
	original os.File
	// spare is a duplicate that no cell knows of.
	spare uintptr
}

// firstFreeDescriptor keeps a duplicate from taking the place of a standard stream.
const firstFreeDescriptor = 3

func protectOutput(variable **os.File) (*standardOutput, error) {
	s := &standardOutput{variable: variable, file: *variable, original: **variable}
	var err error
	if s.spare, err = s.duplicate(s.file.Fd()); err != nil {
		return nil, err
	}
	return s, s.reopen()
}

func (s *standardOutput) duplicate(descriptor uintptr) (uintptr, error) {
	duplicate, err := unix.FcntlInt(descriptor, unix.F_DUPFD_CLOEXEC, firstFreeDescriptor)
	if err != nil {
		return 0, fmt.Errorf("opening %s again: %w", s.original.Name(), err)
	}
	return uintptr(duplicate), nil
}

func (s *standardOutput) reopen() error {
	descriptor, err := s.duplicate(s.spare)
	if err == nil {
		*s.file = *os.NewFile(descriptor, s.original.Name())
	}
	return err
}

// mend leaves a file of the user's own in the variable for as long as it is open.
func (s *standardOutput) mend() error {
	if isClosed(*s.variable) {
		*s.variable = s.file
	}
	if isClosed(s.file) {
		return s.reopen()
	}
	return nil
}

// isClosed is also true of nil.
func isClosed(file *os.File) bool {
	connection, err := file.SyscallConn()
	return err != nil || connection.Control(func(uintptr) {}) != nil
}

// protectStreams takes over the standard streams, before any cell runs.
func (w *worker) protectStreams() (err error) {
	for _, variable := range []**os.File{&os.Stdout, &os.Stderr} {
		output, err := protectOutput(variable)
		if err != nil {
			return err
		}
		w.outputs = append(w.outputs, output)
	}
	w.stdin, err = replaceStandardInput(os.Stdin)
	return err
}

// mendOutputs opens the output streams that a cell has closed.
func (w *worker) mendOutputs() {
	for _, output := range w.outputs {
		if err := output.mend(); err != nil {
			fmt.Fprintln(&output.original, "warning:", err)
		}
	}
}

// mendInput gives a new os.Stdin in the place of one that a cell has closed.
func (w *worker) mendInput() {
	if isClosed(os.Stdin) {
		os.Stdin = w.stdin.reader
	}
	if !isClosed(os.Stdin) {
		return
	}
	fresh, err := replaceStandardInput(w.stdin.original)
	if err != nil {
		fmt.Fprintln(os.Stderr, "warning: opening os.Stdin again:", err)
		return
	}
	w.stdin.writer.Close()
	w.stdin = fresh
}
