//! Corrects the lines of LLVM's PTX that NVIDIA's assembler refuses or gets wrong.

pub fn mend(ptx: &str) -> String {
    ptx.split_inclusive('\n')
        // LLVM 22 emits this hint whatever version of PTX it was asked for, and older versions refuse it.
        .filter(|line| !line.contains("used_bytes_mask"))
        // Lines need only `.loc` and `.file`. DWARF's sections need the target `debug`, which is not optimised.
        .take_while(|line| !line.starts_with("\t.section"))
        .map(|line| {
            let target =
                || Some(format!(".target{}\n", line.strip_prefix(".target")?.strip_suffix(", debug\n")?));
            wrapping_abs(line).or_else(target).or_else(|| plain_file(line)).unwrap_or_else(|| line.into())
        })
        .collect()
}

/// The assembler's strings are ASCII and have no escapes, so each of LLVM's becomes a URL's.
fn plain_file(line: &str) -> Option<String> {
    let mut rest = line.starts_with("\t.file").then_some(line)?;
    let mut plain = String::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        plain += &format!("{before}%{:02X}", octal.or(escape.bytes().next())?);
        rest = escape.get(if octal.is_some() { 3 } else { 1 }..)?;
    }
    Some(plain + rest)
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
