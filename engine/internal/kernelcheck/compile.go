package kernelcheck

import (
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Source is a user's kernel as it was written, and what else is known about it.
type Source struct {
	Name, Text string
	About      shader.Description
}

// Parse reads the kernel, and refuses any slip in its header or description.
func (s Source) Parse() (*shader.Kernel, error) {
	if s.About.Entry != "" && s.About.Grid == nil {
		return nil, &shader.Error{Kernel: s.Name, Message: "Entry needs a Grid to go with it"}
	}
	parsed, err := shader.Parse(s.Name, s.Text+s.About.String())
	if err != nil {
		return nil, err
	}
	return parsed, parsed.CheckHeader(kernelpath.KernelOps())
}

// Compile parses a user's kernel, and has the driver look for faults in it. One of Doppler's products needs no header.
func Compile(name, text string) (Source, *shader.Kernel, error) {
	s := Source{Name: name, Text: text}
	if !shader.HasHeader(text) {
		if draft, err := shader.Draft(name, text); err == nil && draft.Recognise().Grid != nil {
			s.About = draft.Recognise()
		}
	}
	parsed, err := s.compile()
	if err == nil || parsed == nil || !parsed.Untyped() || s.About.Signed {
		return s, parsed, err
	}
	// Its overrides may count on being i32s, as in a browser.
	signed := s
	signed.About.Signed = true
	if parsed, err := signed.compile(); err == nil {
		return signed, parsed, nil
	}
	return s, nil, err
}

func (s Source) compile() (*shader.Kernel, error) {
	parsed, err := s.Parse()
	if err != nil {
		return nil, err
	}
	return parsed, vet(parsed)
}

func vet(k *shader.Kernel) error {
	gpu, err := device.AnyWebGPU()
	if err != nil {
		return err
	}
	return gpu.Vet(k)
}

// Read is Compile for a file, which may lack a header. The kernel is then only a draft, unless it is recognised.
func Read(file string) (Source, *shader.Kernel, error) {
	text, err := shader.ReadFile(file)
	if err != nil {
		return Source{}, nil, err
	}
	name := filepath.Base(file)
	if stem := strings.TrimSuffix(name, filepath.Ext(name)); stem != "" {
		name = stem
	}
	if shader.HasHeader(text) {
		return Compile(name, text)
	}
	draft, err := shader.Draft(name, text)
	if err == nil {
		err = vet(draft)
	}
	if err != nil {
		return Source{}, nil, err
	}
	s := Source{Name: name, Text: text, About: draft.Recognise()}
	s.About.File = file
	return s, draft, nil
}
