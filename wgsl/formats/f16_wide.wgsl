// f16 that is read eight at a time is halves already.

fn NAME_halves8(raw: Raw8) -> vec4<u32> {
    return raw.low;
}
