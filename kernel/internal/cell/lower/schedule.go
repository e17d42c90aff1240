package lower

import (
	"go/ast"
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// schedule orders a block's instructions as Go's compiler does where the language leaves the order open: within a
// statement, calls happen before variables are read. go/ssa goes from left to right, which would change the result of
// ordinary lines such as `return v, json.Unmarshal(data, &v)`.
func schedule(block *ssa.BasicBlock) []ssa.Instruction {
	s := scheduler{syntax: block.Parent().Syntax(), unshared: map[*ssa.Alloc]bool{}, statements: map[token.Pos]ast.Node{}}
	for _, instruction := range block.Instrs {
		s.trackLiterals(instruction)
		switch {
		case s.canWait(instruction):
			s.waiting = append(s.waiting, instruction)
			continue
		case len(s.waiting) == 0:
		case isPure(instruction) || s.fillsLiteral(instruction):
		case isEvaluatedFirst(instruction) && s.inOneStatement(instruction):
			s.releaseOperands(instruction)
		default:
			s.ordered, s.waiting = append(s.ordered, s.waiting...), nil
		}
		s.ordered = append(s.ordered, instruction)
	}
	return s.ordered
}

type scheduler struct {
	syntax           ast.Node
	statements       map[token.Pos]ast.Node
	ordered, waiting []ssa.Instruction
	unshared         map[*ssa.Alloc]bool // literals whose address has gone nowhere yet
}

// maxWaiting bounds the work on a statement with a very large literal.
const maxWaiting = 256

// canWait reports whether an instruction reads memory, or is computed from one that waits.
func (s *scheduler) canWait(instruction ssa.Instruction) bool {
	load, _ := instruction.(*ssa.UnOp)
	onlyChecksNil := load != nil && len(*load.Referrers()) == 0
	if onlyChecksNil || len(s.waiting) > maxWaiting {
		s.ordered, s.waiting = append(s.ordered, s.waiting...), nil
		return false
	}
	_, isLookup := instruction.(*ssa.Lookup)
	if isLookup || load != nil && load.Op == token.MUL {
		return true
	}
	return (isPure(instruction) || s.fillsLiteral(instruction)) &&
		slices.ContainsFunc(s.waiting, func(earlier ssa.Instruction) bool { return needs(instruction, earlier) })
}

func (s *scheduler) releaseOperands(instruction ssa.Instruction) {
	released := []ssa.Instruction{instruction}
	for i, earlier := range slices.Backward(s.waiting) {
		if slices.ContainsFunc(released, func(later ssa.Instruction) bool { return needs(later, earlier) }) {
			released, s.waiting = append(released, earlier), slices.Delete(s.waiting, i, i+1)
		}
	}
	slices.Reverse(released)
	s.ordered = append(s.ordered, released[:len(released)-1]...)
}

// inOneStatement first releases whatever waits from an earlier statement than the instruction's.
func (s *scheduler) inOneStatement(instruction ssa.Instruction) bool {
	statement := s.statementAt(instruction.Pos())
	if statement == nil {
		return false
	}
	for i, earlier := range slices.Backward(s.waiting) {
		_, reads := earlier.(*ssa.UnOp)
		_, fills := earlier.(*ssa.Store) // its position is that of the value, which may be much older
		if (reads || !fills && earlier.Pos().IsValid()) && s.statementAt(positionOf(earlier)) != statement {
			s.ordered, s.waiting = append(s.ordered, s.waiting[:i+1]...), s.waiting[i+1:]
			break
		}
	}
	return true
}

// positionOf places the implicit read of a receiver through a pointer at its call. The read of a loop's element has no
// position either, but belongs to no statement of the loop's body.
func positionOf(instruction ssa.Instruction) token.Pos {
	if load, ok := instruction.(*ssa.UnOp); ok && !load.Pos().IsValid() {
		_, isElement := load.X.(*ssa.IndexAddr)
		if call, ok := onlyUser(load).(*ssa.Call); ok && !isElement {
			return call.Pos()
		}
	}
	return instruction.Pos()
}

func (s *scheduler) statementAt(position token.Pos) (statement ast.Node) {
	if known, ok := s.statements[position]; ok || s.syntax == nil {
		return known
	}
	ast.Inspect(s.syntax, func(node ast.Node) bool {
		switch node.(type) {
		case nil:
			return false
		case *ast.FuncDecl, *ast.BlockStmt: // a cell's are put together by the checker, and have no true extent
			return true
		}
		if position < node.Pos() || node.End() <= position {
			return false
		}
		switch node.(type) {
		case ast.Stmt, *ast.ValueSpec:
			statement = node
		}
		return true
	})
	s.statements[position] = statement
	return statement
}

func isPure(instruction ssa.Instruction) bool {
	switch in := instruction.(type) {
	case *ssa.UnOp:
		return in.Op != token.ARROW
	case *ssa.Slice:
		return literalOf(in.X) != nil
	case *ssa.Alloc, *ssa.BinOp, *ssa.ChangeInterface, *ssa.ChangeType, *ssa.Convert, *ssa.Extract, *ssa.Field,
		*ssa.FieldAddr, *ssa.Index, *ssa.IndexAddr, *ssa.MakeClosure, *ssa.MakeInterface:
		return true
	}
	return false
}

func isEvaluatedFirst(instruction ssa.Instruction) bool {
	switch instruction.(type) {
	case *ssa.Call, *ssa.UnOp, *ssa.Slice, *ssa.TypeAssert, *ssa.MakeSlice, *ssa.MakeMap, *ssa.MakeChan:
		return true
	}
	return false
}

func (s *scheduler) trackLiterals(instruction ssa.Instruction) {
	switch in := instruction.(type) {
	case *ssa.Alloc:
		s.unshared[in] = true
	case *ssa.FieldAddr, *ssa.IndexAddr, *ssa.UnOp:
	case *ssa.Store:
		delete(s.unshared, literalOf(in.Val))
	default:
		for _, operand := range in.Operands(nil) {
			delete(s.unshared, literalOf(*operand))
		}
	}
}

func (s *scheduler) fillsLiteral(instruction ssa.Instruction) bool {
	store, ok := instruction.(*ssa.Store)
	return ok && s.unshared[literalOf(store.Addr)]
}

// literalOf returns the composite literal or list of variadic arguments that an address lies in.
func literalOf(address ssa.Value) *ssa.Alloc {
	switch address := address.(type) {
	case *ssa.FieldAddr:
		return literalOf(address.X)
	case *ssa.IndexAddr:
		return literalOf(address.X)
	case *ssa.Alloc:
		if address.Comment == "varargs" || address.Comment == "complit" || address.Comment == "slicelit" {
			return address
		}
	}
	return nil
}

// needs reports whether later uses the value of earlier, or touches a literal that earlier reads or fills.
func needs(later, earlier ssa.Instruction) bool {
	var literal *ssa.Alloc
	switch earlier := earlier.(type) {
	case *ssa.Store:
		literal = literalOf(earlier.Addr)
	case *ssa.UnOp:
		if _, overwrites := later.(*ssa.Store); overwrites {
			literal = literalOf(earlier.X)
		}
	}
	value, _ := earlier.(ssa.Value)
	return slices.ContainsFunc(later.Operands(nil), func(operand *ssa.Value) bool {
		return *operand != nil && (*operand == value || literal != nil && literalOf(*operand) == literal)
	})
}
