// Q3_K: 256 third bits with 256 pairs of bits; a six-bit scale for each 16; their f16 unit.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let block = column / 256u;
    let run = column / 16u % 16u;
    let thirds = (NAME_bytes(row, block * 96u + column % 32u) >> vec2(run / 2u)) & vec2(0x01010101u);
    let pairs = (NAME_bytes(row, block * 96u + 32u + run / 8u * 32u + column % 32u) >> vec2(run / 2u % 4u * 2u)) & vec2(0x03030303u);
    let scales = BLOCKS * 96u + block * 12u;
    let low = (NAME_from(row, scales + run % 8u) >> (run / 8u * 4u)) & 15u;
    let high = (NAME_from(row, scales + 8u + run % 4u) >> (run / 4u * 2u)) & 3u;
    let unit = unpack2x16float(NAME_from(row, BLOCKS * 108u + block * 2u)).x;
    return scale_bytes(pairs | (thirds << vec2(2u)), 4.0, unit * (f32(low | (high << 4u)) - 32.0));
}
