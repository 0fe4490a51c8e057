//! The SPIR-V module being built: its types, constants, variables and capabilities, each declared once.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, LinkageType,
    MemoryModel, StorageClass, Word,
};
use rustc_hash::FxHashMap;

use crate::ENTRY;
use crate::input::{Elements, Function, Type, Value};

#[derive(Default)]
pub struct Output<'m> {
    /// Never has a function selected, so everything that it makes is global.
    builder: Builder,
    types: FxHashMap<Type, Word>,
    pointers: FxHashMap<(StorageClass, Word), Word>,
    constants: FxHashMap<(Type, u64), Word>,
    locals: FxHashMap<Value<'m>, Word>,
    built_ins: Vec<(BuiltIn, Word)>,
    functions: FxHashMap<Function<'m>, Word>,
    untranslated: Vec<Function<'m>>,
    files: FxHashMap<&'m [u8], Word>,
    opencl: Option<Word>,
    uses_no_wrap: bool,
}

impl<'m> Output<'m> {
    pub fn new() -> Self {
        // The default builder would hand out 0, which is not a valid id.
        Self { builder: Builder::new(), ..Self::default() }
    }

    pub fn id(&mut self) -> Word {
        self.builder.id()
    }

    pub fn require(&mut self, capability: Capability) {
        let operands = [Operand::Capability(capability)];
        if !self.builder.module_ref().capabilities.iter().any(|declared| declared.operands == operands) {
            self.builder.capability(capability);
        }
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration, operand: Option<Operand>) {
        self.uses_no_wrap |= decoration == Decoration::NoSignedWrap;
        self.builder.decorate(id, decoration, operand);
    }

    pub fn ty(&mut self, ty: Type) -> Word {
        if let Some(&id) = self.types.get(&ty) {
            return id;
        }
        let needs = [
            (Type::Int(8), Capability::Int8),
            (Type::Int(16), Capability::Int16),
            (Type::Int(64), Capability::Int64),
            (Type::Float(64), Capability::Float64),
            (Type::Float(16), Capability::Float16Buffer),
        ];
        if let Some((_, capability)) = needs.into_iter().find(|(needy, _)| *needy == ty) {
            self.require(capability);
        }
        let id = match ty {
            Type::Void => self.builder.type_void(),
            Type::Bool => self.builder.type_bool(),
            Type::Int(bits) => self.builder.type_int(bits, 0),
            Type::Float(bits) => self.builder.type_float(bits, None),
            Type::Pointer(class) => self.pointer(class, Type::Int(8)),
        };
        self.types.insert(ty, id);
        id
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Type) -> Word {
        let pointee = self.ty(pointee);
        self.pointer_to(class, pointee)
    }

    /// The type of a variable that holds `elements`. SPIR-V has no empty arrays.
    pub fn array_pointer(&mut self, class: StorageClass, elements: Elements) -> Word {
        let (element, length) = (self.ty(elements.ty), self.constant(Type::Int(64), elements.count.max(1)));
        let array = self.builder.type_array(element, length);
        self.pointer_to(class, array)
    }

    pub fn function_type(&mut self, parameters: Vec<Word>) -> Word {
        let void = self.ty(Type::Void);
        self.builder.type_function(void, parameters)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Word {
        if let Some(&id) = self.constants.get(&(ty, bits)) {
            return id;
        }
        let type_id = self.ty(ty);
        let id = match ty {
            Type::Bool if bits == 0 => self.builder.constant_false(type_id),
            Type::Bool => self.builder.constant_true(type_id),
            Type::Int(64) | Type::Float(64) => self.builder.constant_bit64(type_id, bits),
            Type::Int(width) | Type::Float(width) => {
                self.builder.constant_bit32(type_id, bits as u32 & (u32::MAX >> (32 - width)))
            }
            Type::Void | Type::Pointer(_) => self.builder.constant_null(type_id),
        };
        self.constants.insert((ty, bits), id);
        id
    }

    /// The variable for a global in local memory.
    pub fn local(&mut self, global: Value<'m>, elements: Elements, align: u32) -> Word {
        if let Some(&id) = self.locals.get(&global) {
            return id;
        }
        let ty = self.array_pointer(StorageClass::Workgroup, elements);
        let id = self.builder.variable(ty, None, StorageClass::Workgroup, None);
        self.align(id, align.max(elements.ty.bytes()));
        self.locals.insert(global, id);
        id
    }

    pub fn align(&mut self, pointer: Word, bytes: u32) {
        self.decorate(pointer, Decoration::Alignment, Some(Operand::LiteralBit32(bytes)));
    }

    /// The variable for an id with three dimensions, and the type of its value.
    pub fn built_in(&mut self, built_in: BuiltIn) -> (Word, Word) {
        let component = self.ty(Type::Int(64));
        let vector = self.builder.type_vector(component, 3);
        if let Some(&(_, id)) = self.built_ins.iter().find(|(declared, _)| *declared == built_in) {
            return (id, vector);
        }
        let ty = self.pointer_to(StorageClass::Input, vector);
        let id = self.builder.variable(ty, None, StorageClass::Input, None);
        self.decorate(id, Decoration::BuiltIn, Some(built_in.into()));
        self.decorate(id, Decoration::Constant, None);
        // Drivers that are built on Khronos's translator expect to import it under this name.
        self.require(Capability::Linkage);
        let linkage = [format!("__spirv_BuiltIn{built_in:?}").into(), LinkageType::Import.into()];
        self.builder.decorate(id, Decoration::LinkageAttributes, linkage);
        self.built_ins.push((built_in, id));
        (id, vector)
    }

    /// The imported set of OpenCL's functions.
    pub fn opencl(&mut self) -> Word {
        *self.opencl.get_or_insert_with(|| self.builder.ext_inst_import("OpenCL.std"))
    }

    /// The id of `function`, which `next_function` will offer for translation if it is new.
    pub fn function_id(&mut self, function: Function<'m>) -> Word {
        *self.functions.entry(function).or_insert_with(|| {
            self.untranslated.push(function);
            self.builder.id()
        })
    }

    /// The id of a source file's name.
    pub fn file(&mut self, name: &'m [u8]) -> Word {
        *self.files.entry(name).or_insert_with(|| self.builder.string(String::from_utf8_lossy(name)))
    }

    pub fn next_function(&mut self) -> Option<Function<'m>> {
        self.untranslated.pop()
    }

    pub fn add_function(&mut self, function: dr::Function) {
        self.builder.module_mut().functions.push(function);
    }

    pub fn finish(mut self, entry: Word, group_size: Option<[u32; 3]>) -> Vec<u32> {
        self.require(Capability::Addresses);
        self.require(Capability::Kernel);
        let mut builder = self.builder;
        builder.set_version(1, 0);
        builder.memory_model(AddressingModel::Physical64, MemoryModel::OpenCL);
        if self.uses_no_wrap {
            builder.extension("SPV_KHR_no_integer_wrap_decoration");
        }
        let interface: Vec<_> = self.built_ins.iter().map(|&(_, id)| id).collect();
        builder.entry_point(ExecutionModel::Kernel, entry, ENTRY, interface);
        // The compiler has already fused the multiplies and adds that may be fused.
        builder.execution_mode(entry, ExecutionMode::ContractionOff, []);
        if let Some(size) = group_size {
            builder.execution_mode(entry, ExecutionMode::LocalSize, size);
        }
        builder.module().assemble()
    }

    fn pointer_to(&mut self, class: StorageClass, pointee: Word) -> Word {
        *self
            .pointers
            .entry((class, pointee))
            .or_insert_with(|| self.builder.type_pointer(None, class, pointee))
    }
}
