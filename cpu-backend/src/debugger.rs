//! Shows loaded code to a debugger, through GDB's JIT compilation interface.
//!
//! LLVM's own support never withdraws code that is unloaded.

use std::ptr;

use object::NativeEndian;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::FileHeader;

/// The head of the list of objects that a debugger reads: its `jit_descriptor`.
#[repr(C)]
pub struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

impl Descriptor {
    pub const EMPTY: Self = Self { version: 1, action: 0, relevant: ptr::null_mut(), first: ptr::null_mut() };
}

/// GDB's `jit_code_entry`.
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    address: *const u8,
    size: u64,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// LLVM defines both, unless the program does so as to export them.
unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    /// The debugger has a breakpoint in this.
    fn __jit_debug_register_code();
}

/// An object in the debugger's list.
pub(crate) struct Registration {
    entry: *mut Entry,
    _object: Vec<u8>,
}

impl Registration {
    /// Lists an object whose code was loaded at `text`, if it has line information.
    ///
    /// # Safety
    /// No other thread is changing the list.
    pub unsafe fn new(object: &[u8], text: u64) -> Option<Self> {
        let object = placed(object, text)?;
        let (address, size, list) = (object.as_ptr(), object.len() as u64, &raw mut __jit_debug_descriptor);
        // SAFETY: the caller's contract. Each entry in the list is alive.
        unsafe {
            let entry = Entry { next: (*list).first, previous: ptr::null_mut(), address, size };
            let entry = Box::into_raw(Box::new(entry));
            if let Some(next) = (*entry).next.as_mut() {
                next.previous = entry;
            }
            (*list).first = entry;
            announce(REGISTER, entry);
            Some(Self { entry, _object: object })
        }
    }

    /// # Safety
    /// No other thread is changing the list.
    pub unsafe fn withdraw(self) {
        let entry = self.entry;
        // SAFETY: the caller's contract. The entry is a box of `new`'s, and it and its neighbours are listed.
        unsafe {
            let (next, previous) = ((*entry).next, (*entry).previous);
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            announce(UNREGISTER, entry);
            drop(Box::from_raw(entry));
        }
    }
}

/// # Safety
/// `entry` is alive, and no other thread is changing the list.
unsafe fn announce(action: u32, entry: *mut Entry) {
    // SAFETY: the caller's contract.
    unsafe {
        __jit_debug_descriptor.action = action;
        __jit_debug_descriptor.relevant = entry;
        __jit_debug_register_code();
    }
}

/// A copy of an object with line information, whose header says where its code is. The debugger applies
/// the relocations itself.
fn placed(object: &[u8], text: u64) -> Option<Vec<u8>> {
    let header = FileHeader64::<NativeEndian>::parse(object).ok()?;
    let sections = header.sections(NativeEndian, object).ok()?;
    sections.section_by_name(NativeEndian, b".debug_line")?;
    let (index, _) = sections.section_by_name(NativeEndian, b".text")?;
    let mut copy = object.to_vec();
    let table = &mut copy[header.e_shoff(NativeEndian) as usize..];
    let (table, _) =
        object::slice_from_bytes_mut::<SectionHeader64<NativeEndian>>(table, sections.len()).ok()?;
    table[index.0].sh_addr.set(NativeEndian, text);
    Some(copy)
}
