package generate

import "strings"

// Writer turns generated tokens into text that ends before a stop string.
type Writer struct {
	// Stream gives the whole characters that each token completes. With none, there is no text.
	Stream interface {
		Add(token int) string
		Flush() string
	}
	Stops []string
	// Write, if set, receives the text as soon as it cannot be the start of a stop string.
	Write func(string)

	text    strings.Builder
	held    string
	stopped bool
}

// Add takes a token, and reports whether the text has reached a stop string.
func (w *Writer) Add(token int) bool {
	if w.Stream != nil {
		w.take(w.Stream.Add(token))
	}
	return w.stopped
}

// Close writes what was held back, and returns the whole text.
func (w *Writer) Close() string {
	if w.Stream != nil && !w.stopped {
		w.take(w.Stream.Flush())
	}
	if !w.stopped {
		w.release(len(w.held))
	}
	return w.text.String()
}

func (w *Writer) take(text string) {
	w.held += text
	end := len(w.held)
	for _, stop := range w.Stops {
		if i := strings.Index(w.held, stop); i >= 0 && i < end {
			end, w.stopped = i, true
		}
	}
	for i := 0; i < end && !w.stopped; i++ {
		for _, stop := range w.Stops {
			if strings.HasPrefix(stop, w.held[i:]) {
				end = i
			}
		}
	}
	w.release(end)
}

func (w *Writer) release(length int) {
	text := w.held[:length]
	w.held = w.held[length:]
	w.text.WriteString(text)
	if text != "" && w.Write != nil {
		w.Write(text)
	}
}
