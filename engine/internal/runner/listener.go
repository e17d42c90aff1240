package runner

import "time"

// Progress is the state of a long job.
type Progress struct {
	Task, Unit  string
	Done, Total int64
}

// Listener hears how a job goes. Either function may be nil.
type Listener struct {
	OnProgress func(Progress)
	OnWarning  func(string)
}

// Warn passes on what is worth knowing but is no error.
func (l Listener) Warn(message string) {
	if l.OnWarning != nil {
		l.OnWarning(message)
	}
}

// Report passes on progress.
func (l Listener) Report(progress Progress) {
	if l.OnProgress != nil {
		l.OnProgress(progress)
	}
}

// Tally reports the progress of a job of many parts, some times a second.
type Tally struct {
	Listener
	Progress
	reported time.Time
}

// Add counts parts as done. While the total is not known it is zero.
func (t *Tally) Add(parts int) {
	const pause = 100 * time.Millisecond
	if t.Done += int64(parts); parts > 0 && (t.Done == t.Total || time.Since(t.reported) > pause) {
		t.reported = time.Now()
		t.Report(t.Progress)
	}
}

// Count has a sequence's end count as so many parts.
func (t *Tally) Count(s *Sequence, parts int) {
	own := *s
	s.Ended = func() error {
		t.Add(parts)
		return own.end()
	}
}

// Once returns the listener for a job of many like parts, which hears each warning only once.
func (l Listener) Once() Listener {
	heard := map[string]bool{}
	return Listener{OnProgress: l.OnProgress, OnWarning: func(message string) {
		if !heard[message] {
			heard[message] = true
			l.Warn(message)
		}
	}}
}

// Quiet returns the listener for a part of a job, whose progress is not the job's.
func (l Listener) Quiet() Listener { return Listener{OnWarning: l.OnWarning} }
