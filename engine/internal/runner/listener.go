package runner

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

// Quiet returns the listener for a part of a job, whose progress is not the job's.
func (l Listener) Quiet() Listener { return Listener{OnWarning: l.OnWarning} }
