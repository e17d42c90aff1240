package host

// Literal is a string that is being typed in a cell.
type Literal struct {
	// Typed is what it says up to the cursor.
	Typed string
	// Function, as "package.Name" or "package.Type.Name", takes it as Parameter. Both are empty outside a call.
	Function, Parameter string
	// Subject is the value of the variable with which the call starts, such as m in m.With(x).Trace(p, "…"), or nil.
	Subject any
	// Variables holds the session's pointers, slices and interfaces, in the order of their names.
	Variables []any
}
