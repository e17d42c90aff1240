package worker

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"unicode"
)

// beginMain is gonb's %%, which begins the statements of func main. Cells need no such mark,
// so what is left of it is to give the program its arguments, and to parse its flags.
func (e *execution) beginMain(s step) error {
	arguments, err := words(s.arguments)
	if err != nil {
		return err
	}
	if len(arguments) > 0 {
		before := os.Args
		os.Args = append([]string{e.program}, arguments...)
		e.deferred = append(e.deferred, func() { os.Args = before })
	}
	return e.parseFlags(arguments)
}

// parseFlags first undoes what the last %% set, because in gonb each cell is a new process.
func (w *worker) parseFlags(arguments []string) error {
	for changed, before := range w.flagsBefore {
		_ = changed.Value.Set(before) // it is what the value printed
	}
	w.flagsBefore = map[*flag.Flag]string{}
	set := flag.CommandLine
	set.VisitAll(func(one *flag.Flag) {
		// To other values, such as lists and flag.Func's, Set need not mean replace.
		if _, isPlain := one.Value.(flag.Getter); isPlain {
			w.flagsBefore[one] = one.Value.String()
		}
	})
	defer set.Init(set.Name(), set.ErrorHandling())
	set.Init(set.Name(), flag.ContinueOnError)
	err := set.Parse(arguments)
	maps.DeleteFunc(w.flagsBefore, func(one *flag.Flag, before string) bool { return one.Value.String() == before })
	return err
}

// words splits arguments at white space, but for that inside quotes.
// Outside single quotes, a backslash takes the meaning from the character after it.
func words(text string) ([]string, error) {
	var all []string
	var word strings.Builder
	var quote rune
	var inWord, escaped bool
	for _, character := range text + " " {
		between := quote == 0 && !escaped && unicode.IsSpace(character)
		switch {
		case between:
			if inWord {
				all = append(all, word.String())
			}
			word.Reset()
		case escaped:
			word.WriteRune(character)
			escaped = false
		case character == '\\' && quote != '\'':
			escaped = true
		case quote == 0 && (character == '"' || character == '\''):
			quote = character
		case quote != 0 && character == quote:
			quote = 0
		default:
			word.WriteRune(character)
		}
		inWord = !between
	}
	if quote != 0 {
		return nil, fmt.Errorf("the arguments' %c is never closed", quote)
	}
	if inWord {
		return nil, errors.New("the arguments end in a backslash")
	}
	return all, nil
}

// script returns the action that gives a cell's body to a shell.
func script(shell string) action {
	return func(e *execution, s step) error {
		// The shell takes in the whole body first, or a command that reads its input would swallow the lines after it.
		command := e.command(shell, "-c", `eval "$(command -p cat)"`)
		command.Stdin = strings.NewReader(strings.ReplaceAll(e.Text[s.codeStart:s.end], "\r\n", "\n"))
		if err := command.Run(); err != nil {
			return fmt.Errorf("the script failed: %w", err)
		}
		return nil
	}
}
