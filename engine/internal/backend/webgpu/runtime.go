package webgpu

import "fmt"

// DescribeFeatures lists the optional parts of WGSL that the device has, with their sizes.
func (d *Device) DescribeFeatures() string {
	text := d.gpu.Features.String()
	if tile := d.gpu.MatrixTile; tile > 0 {
		text += fmt.Sprintf(" (%d×%d, in subgroups of %d)", tile, tile, d.gpu.SubgroupSize)
	}
	return text
}
