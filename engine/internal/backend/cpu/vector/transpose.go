package vector

// Transpose sets out to xᵀ.
func (u *Unit) Transpose(out, x Matrix) {
	out = out.Part(0, x.Columns, 0, x.Rows) // a kernel checks no bounds
	x = x.Part(0, x.Rows, 0, x.Columns)
	rows, columns := u.whole(x.Rows), u.whole(x.Columns)
	for i := 0; i < rows && columns > 0; i += lanes {
		u.transpose(&out.Data[i], 4*out.Stride, &x.Row(i)[0], 4*x.Stride, columns)
	}
	for j := range x.Columns {
		row, done := out.Row(j), 0
		if j < columns {
			done = rows
		}
		for i := done; i < len(row); i++ {
			row[i] = x.Data[i*x.Stride+j]
		}
	}
}
