//! Corrects the lines of LLVM's PTX that NVIDIA's assembler refuses or gets wrong.

pub fn mend(ptx: &str) -> String {
    ptx.split_inclusive('\n')
        // LLVM 22 emits this hint whatever version of PTX it was asked for, and older versions refuse it.
        .filter(|line| !line.contains("used_bytes_mask"))
        .map(|line| wrapping_abs(line).unwrap_or_else(|| line.into()))
        .collect()
}

/// The assembler takes the result of `abs` to be positive, which that of the lowest integer is not.
/// LLVM makes the instruction out of any other spelling, so it can only be replaced here.
fn wrapping_abs(line: &str) -> Option<String> {
    let (bits, operands) = line.trim().strip_prefix("abs.s")?.strip_suffix(';')?.split_once(' ')?;
    let (bits, (result, value)) = (bits.parse::<u32>().ok()?, operands.trim().split_once(", ")?);
    Some(format!(
        "\t{{ .reg .b{bits} %sign, %flipped; shr.s{bits} %sign, {value}, {}; \
         xor.b{bits} %flipped, {value}, %sign; sub.s{bits} {result}, %flipped, %sign; }}\n",
        bits - 1
    ))
}
