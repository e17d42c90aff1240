package shader

import (
	"fmt"
	"strings"
)

// readArithmetic takes a header's "arithmetic f16", which may go on with "if" and a condition on the constants.
func (k *Kernel) readArithmetic(text string) (err error) {
	kind, condition, conditional := strings.Cut(text, " if ")
	if k.Arithmetic = strings.TrimSpace(kind); k.Arithmetic != "f16" && k.Arithmetic != "f32" {
		return fmt.Errorf("arithmetic is f32, or f16 for factors that are rounded to f16 and summed in f32, not %q", kind)
	}
	if conditional {
		k.roundsIf, err = ParseExpression(condition)
	}
	return err
}

// implyArithmetic takes a product that binds both its factors as f16 to round them, unless its header says otherwise.
// One that applies a norm multiplies other values than it binds.
func (k *Kernel) implyArithmetic() {
	if k.Arithmetic == "" && k.Op == "linear" && k.BindsHalves("x") && k.BindsHalves("w") && !k.Declares("NORM") {
		k.Arithmetic = "f16"
	}
}

// Rounds reports whether the module rounds the factors of its products to f16.
func (m *Module) Rounds() bool {
	k := m.Kernel
	if k.Arithmetic != "f16" || k.roundsIf == nil {
		return k.Arithmetic == "f16"
	}
	holds, err := k.roundsIf.Value(m.Values)
	return err == nil && Number(holds) != 0 // in doubt, the stricter check
}
