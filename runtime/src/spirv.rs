//! Reads kernel signatures from a SPIR-V module, and refuses a damaged one.
//!
//! Drivers assume a valid module, and end the process on many that are not. These rules are checked:
//!
//! - The header is whole, and every instruction parses.
//! - The module has the OpenCL memory model, 64-bit addresses and an entry point.
//! - It imports only OpenCL's instructions and debug information.
//! - Every function and block is closed.
//! - Every id is below the header's bound, is defined once, and is defined if it is used.
//! - A result type is a type, and a function's parameters are those of its type.

use std::collections::HashMap;

use rspirv::dr::{self, Instruction, Module, Operand};
use rspirv::spirv::{AddressingModel, ExecutionModel, MAGIC_NUMBER, MemoryModel, Op, StorageClass, Word};

use crate::{Error, Parameter, Result};

/// The parameters of each kernel in `bytes`, by name.
pub(crate) fn signatures(bytes: &[u8]) -> Result<HashMap<String, Vec<Parameter>>> {
    read(bytes).map_err(|reason| Error::Build(format!("this is not a valid SPIR-V module: {reason}")))
}

type Definitions<'m> = HashMap<Word, &'m Instruction>;

fn read(bytes: &[u8]) -> Result<HashMap<String, Vec<Parameter>>, String> {
    let module = parse(bytes)?;
    let model =
        [Operand::AddressingModel(AddressingModel::Physical64), Operand::MemoryModel(MemoryModel::OpenCL)];
    if module.memory_model.as_ref().is_none_or(|declared| declared.operands != model) {
        return Err("it does not declare the OpenCL memory model with 64-bit addresses".into());
    }
    if module.entry_points.is_empty() {
        return Err("it has no entry point".into());
    }
    for import in module.ext_inst_imports.iter().flat_map(|import| &import.operands) {
        let name = import.unwrap_literal_string();
        if !matches!(name, "OpenCL.std" | "OpenCL.DebugInfo.100" | "SPIRV.debug")
            && !name.starts_with("NonSemantic.")
        {
            return Err(format!("it imports the unknown instruction set {name:?}"));
        }
    }
    let definitions = definitions(&module)?;
    let mut functions = HashMap::new();
    for function in &module.functions {
        functions.insert(function.def_id(), parameters(function, &definitions)?);
    }
    let entry = |entry: &Instruction| match entry.operands.as_slice() {
        [
            Operand::ExecutionModel(ExecutionModel::Kernel),
            Operand::IdRef(id),
            Operand::LiteralString(name),
            ..,
        ] => {
            let parameters =
                functions.get(&Some(*id)).ok_or(format!("the entry point {name:?} is no function"))?;
            Ok((name.clone(), parameters.clone()))
        }
        _ => Err("it has an entry point that is not a kernel".to_owned()),
    };
    module.entry_points.iter().map(entry).collect()
}

fn parse(bytes: &[u8]) -> Result<Module, String> {
    const HEADER_WORDS: usize = 5;
    let (words, rest) = bytes.as_chunks();
    let words: Vec<Word> = words.iter().map(|&word| Word::from_ne_bytes(word)).collect();
    if words.first() != Some(&MAGIC_NUMBER) {
        return Err("it does not start with SPIR-V's magic number".into());
    }
    // rspirv indexes past the end where an instruction's length does.
    let mut next = HEADER_WORDS;
    while let Some(word) = words.get(next) {
        next += (word >> 16).max(1) as usize;
    }
    if next != words.len() || !rest.is_empty() {
        return Err("it is cut short".into());
    }
    if !(0x1_0000..=0x1_0600).contains(&words[1]) || words[1] & 0xff != 0 || words[4] != 0 {
        return Err("its header is damaged, or from an unknown version".into());
    }
    // It also panics on a few operands that no valid module has.
    let parsed = std::panic::catch_unwind(|| dr::load_words(&words).map_err(|error| error.to_string()));
    parsed.unwrap_or_else(|_| Err("an instruction has impossible operands".into()))
}

/// rspirv reads every operand of an extended instruction as an id, though some are literals: the last
/// one of several vector loads and stores, and many of those that hold debug information.
fn without_literals<'a>(instruction: &'a Instruction, definitions: &Definitions) -> &'a [Operand] {
    use rspirv::spirv::OpenclStd100Op::*;
    let all = &instruction.operands[..];
    let &[Operand::IdRef(set), Operand::LiteralExtInstInteger(op), ..] = all else { return all };
    let ends_in_literal = [vloadn, vload_halfn, vloada_halfn, vstore_half_r, vstore_halfn_r, vstorea_halfn_r];
    match definitions.get(&set).map(|import| &import.operands[..]) {
        Some([Operand::LiteralString(name)]) if name == "OpenCL.std" => {
            &all[..all.len() - usize::from(ends_in_literal.iter().any(|&known| known as u32 == op))]
        }
        _ => &all[..1],
    }
}

fn definitions(module: &Module) -> Result<Definitions<'_>, String> {
    let bound = module.header.as_ref().map_or(0, |header| header.bound);
    let mut definitions = Definitions::new();
    for instruction in module.all_inst_iter() {
        let Some(id) = instruction.result_id else { continue };
        if id == 0 || id >= bound || definitions.insert(id, instruction).is_some() {
            return Err(format!("%{id} is defined twice or is out of bounds"));
        }
    }
    for instruction in module.all_inst_iter() {
        let used = without_literals(instruction, &definitions).iter().filter_map(Operand::id_ref_any);
        if let Some(id) = used.chain(instruction.result_type).find(|id| !definitions.contains_key(id)) {
            return Err(format!("%{id} is used but never defined"));
        }
        if let Some(id) =
            instruction.result_type.filter(|id| !definitions[id].class.opname.starts_with("Type"))
        {
            return Err(format!("%{id} is used as a type but is not one"));
        }
    }
    Ok(definitions)
}

fn parameters(function: &dr::Function, definitions: &Definitions<'_>) -> Result<Vec<Parameter>, String> {
    let declared = function.def.iter().chain(&function.parameters).filter_map(|each| each.result_type);
    let function_type = function.def.as_ref().and_then(|def| def.operands.last()?.id_ref_any());
    let agrees = function_type.map(|id| definitions[&id]).is_some_and(|ty| {
        ty.class.opcode == Op::TypeFunction
            && ty.operands.iter().filter_map(Operand::id_ref_any).eq(declared.clone())
    });
    if !agrees {
        return Err("a function disagrees with its own type".into());
    }
    Ok(declared.skip(1).map(|ty| parameter(definitions[&ty])).collect())
}

fn parameter(ty: &Instruction) -> Parameter {
    match (ty.class.opcode, ty.operands.first()) {
        (Op::TypeInt, Some(&Operand::LiteralBit32(bits))) => Parameter::Integer { bytes: bits as usize / 8 },
        (Op::TypeFloat, Some(&Operand::LiteralBit32(bits))) => Parameter::Float { bytes: bits as usize / 8 },
        (Op::TypeImage | Op::TypeSampler | Op::TypePipe | Op::TypeQueue, _) => Parameter::Opaque,
        (_, Some(Operand::StorageClass(StorageClass::Workgroup))) => Parameter::Local,
        // A structure is passed by value through a pointer to private memory.
        (_, Some(Operand::StorageClass(StorageClass::Function))) => Parameter::Value,
        (_, Some(Operand::StorageClass(_))) => Parameter::Pointer,
        _ => Parameter::Value,
    }
}

#[cfg(test)]
mod tests {
    use rspirv::binary::Assemble;
    use rspirv::spirv::FunctionControl;

    use super::*;

    fn module() -> Vec<u8> {
        let mut b = dr::Builder::new();
        b.memory_model(AddressingModel::Physical64, MemoryModel::OpenCL);
        let (void, short) = (b.type_void(), b.type_int(16, 0));
        let global = b.type_pointer(None, StorageClass::CrossWorkgroup, short);
        let local = b.type_pointer(None, StorageClass::Workgroup, short);
        let ty = b.type_function(void, [global, local, short]);
        let function = b.begin_function(void, None, FunctionControl::NONE, ty).unwrap();
        let [array, _, offset] = [global, local, short].map(|ty| b.function_parameter(ty).unwrap());
        b.begin_block(None).unwrap();
        // The load's width, 16, is no id of this module.
        let (set, vector) = (b.ext_inst_import("OpenCL.std"), b.type_vector(short, 16));
        let operands = [Operand::IdRef(offset), Operand::IdRef(array), Operand::LiteralBit32(16)];
        b.ext_inst(vector, None, set, rspirv::spirv::OpenclStd100Op::vloadn as u32, operands).unwrap();
        b.ret().unwrap();
        b.end_function().unwrap();
        b.entry_point(ExecutionModel::Kernel, function, "k", []);
        b.module().assemble().iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    #[test]
    fn signatures_are_read() {
        let expected = [Parameter::Pointer, Parameter::Local, Parameter::Integer { bytes: 2 }];
        assert_eq!(signatures(&module()).unwrap()["k"], expected);
    }

    #[test]
    fn every_truncation_is_refused() {
        let module = module();
        for length in 0..module.len() {
            assert!(signatures(&module[..length]).is_err(), "{length} bytes were accepted");
        }
    }
}
