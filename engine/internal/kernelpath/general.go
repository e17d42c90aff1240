package kernelpath

import "slices"

// General returns the path without its edits at tensors' names, for another graph in which those names mean other tensors.
func (p *Path) General() (*Path, error) {
	atTensor := func(step Step) bool { return step.Tensor != "" }
	if p == nil || !slices.ContainsFunc(p.file.Edits, atTensor) {
		return p, nil
	}
	f := p.file
	f.Edits = slices.DeleteFunc(slices.Clone(f.Edits), atTensor)
	return f.build()
}
